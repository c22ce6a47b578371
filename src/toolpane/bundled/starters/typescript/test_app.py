from pathlib import Path

from toolpane.testing import Client


def test_lunch_is_ordered_once_its_form_is_answered():
    with Client(Path(__file__).parent) as client:
        order = client.call("order-lunch", dish="Soup").fill(takeAway=True).press("Order")
        assert order.text == f"Soup for {client.user.email}, to take away"
