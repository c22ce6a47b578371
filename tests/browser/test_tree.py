from playwright.sync_api import expect

from tests.browser.parts import part, text


def test_flawed_trees_draw_each_component_once(stage):
    stage.show(
        part("loop-a", "Column", children=["loop-b"]),
        part("loop-b", "Column", children=["loop-a", "loop-b"]),
        text("twice"),
        text("twice", "second"),
        None,
        part("inner", "Row", children=["twice"]),
        part("root", "Card", children=["inner", "gone", "twice", 7, "odd"]),
        text(7, children=["under-text"]),
        part("odd", "constructor", children=["under-odd"]),
        text("under-text"),
        text("under-odd"),
        {"component": "Text", "content": "nameless"},
    )
    assert stage.ids == [
        "root",
        "inner",
        "twice",
        "7",
        "under-text",
        "odd",
        "under-odd",
        "",
        "loop-a",
        "loop-b",
    ]
    expect(stage["inner"]).to_have_text("twice")
    expect(stage["odd"]).to_contain_text("Unknown component: constructor")


def test_a_chain_of_twenty_thousand_is_drawn_to_its_end(stage):
    stage.show(*(part(n, "Column", children=[n + 1]) for n in range(19_999)), part(19_999, "Button", action="go"))
    assert stage.answer("19999") == {}


def test_what_is_not_a_surface_draws_nothing(stage):
    for surface in [None, 7, "text", [], {"components": {"a": 1}, "data_model": []}]:
        stage.add(surface)
    assert stage.ids == []
