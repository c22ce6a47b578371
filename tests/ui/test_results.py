import pytest

from toolpane import ui
from toolpane.surfaces import as_text, flaws
from toolpane.surfaces.props import CATALOG


def save(payload, context):
    return payload


def test_every_component_has_a_builder():
    assert {name: getattr(ui, name) for name in CATALOG} == CATALOG
    assert len(CATALOG) == 27


def test_nesting_becomes_a_flat_list_with_ids():
    line = ui.Text("Hi")
    result = ui.show(ui.Card(line, None, line, title=ui.bind("a/b", default=0), id="card"), text="Shown.")
    assert result == {
        "content": [{"type": "text", "text": "Shown."}],
        "__surface": {
            "surface_id": "surface",
            "catalog_id": "prisme://blocks/v1",
            "text": "Shown.",
            "wait_for_action": False,
            "send_data_model": False,
            "components": [
                {"id": "card", "component": "Card", "title": {"path": "/a~1b", "default": 0}, "children": ["_1", "_2"]},
                {"id": "_1", "component": "Text", "content": "Hi"},
                {"id": "_2", "component": "Text", "content": "Hi"},
            ],
        },
    }


def test_a_button_makes_it_wait_and_an_input_sends_the_data():
    parts = ui.Switch("On", checked=ui.bind("/on")), ui.Button("Save", action="save")
    surface = ui.show(*parts, on_action=save, state=0, answered_by="admin")["__surface"]
    assert (surface["wait_for_action"], surface["send_data_model"]) == (True, True)
    assert (surface["on_action"], surface["state"], surface["answered_by"]) == (f"{__name__}:save", 0, "admin")
    assert flaws(surface) == []
    assert ui.show(*parts, wait=False)["__surface"]["wait_for_action"] is False


def test_tabs():
    tabs = ui.Tabs(ui.Tab("One", ui.Text("a"), ui.Text("b")), ui.Tab("Empty"), ui.Tab("Two", ui.Text("c")))
    surface = ui.show(tabs)["__surface"]
    assert flaws(surface) == []
    assert as_text(surface).split("\n\n") == ["Tab: One", "a", "b", "Tab: Two", "c"]


def test_a_subclass_is_a_shorthand_for_its_parent():
    class Heading(ui.Text):
        def __init__(self, text):
            super().__init__(text, variant="heading")

    assert as_text(ui.show(Heading("Hi"))["__surface"]) == "**Hi**"


def test_mistakes_name_their_fix():
    with pytest.raises(TypeError, match=r"wrap text in `ui\.Text`"):
        ui.show(ui.Card("Hi"))
    with pytest.raises(TypeError, match="not a lambda"):
        ui.show(ui.Divider(), on_action=lambda payload, context: None)
