from pathlib import Path

from toolpane.testing import Client


def test_a_task_is_added_once_its_form_is_answered():
    with Client(Path(__file__).parent) as client:
        form = client.call("add_task", title="Water the plants")
        assert form.fill(urgent=True).press("Add").text == "Added: Water the plants"
        assert "Water the plants" in client.call("list_tasks").shown
