from pathlib import Path

from toolpane.testing import Client


def test_a_dish_is_chosen_from_the_menu():
    with Client(Path(__file__).parent) as client:
        assert "Lentil soup" in client.call("show_menu").shown
        form = client.call("choose_dish")
        assert form.fill(dish="Lentil soup").press("Choose").text == "member@example.com chose Lentil soup."
