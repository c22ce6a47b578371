from pathlib import Path

from toolpane.testing import Client


def test_a_note_is_deleted_only_once_that_is_approved():
    with Client(Path(__file__).parent) as client:
        held = client.call("delete_note", text="Water the plants")
        assert "Water the plants" in client.call("list_notes").text
        assert held.press("Approve").text == "Deleted."
        assert "Water the plants" not in client.call("list_notes").text
