"""The renderer and the server each read a surface. If they differ, an honest answer is refused."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.browser.parts import SEND, at, part
from toolpane.errors import Refused
from toolpane.surfaces import check_answer
from toolpane.surfaces.tree import Tree

IDS = st.sampled_from(["a", "b", "c", "d", "e", 1, "1"])
CHILDREN = st.lists(IDS, max_size=3)
COMPONENTS = st.fixed_dictionaries(
    {"id": IDS, "component": st.sampled_from(["Column", "Tabs", "Text", "Odd"])},
    optional={"children": CHILDREN, "tabs": st.lists(st.fixed_dictionaries({"children": CHILDREN}), max_size=2)},
)
DRAW = """(surface) => {
    element.show(surface);
    return [...element.shadowRoot.querySelectorAll("[data-id]")].map((node) => [node.dataset.id, node.disabled]);
}"""


def test_both_draw_any_tree_in_the_same_order(stage, page):
    stage.show()

    @settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(st.lists(COMPONENTS, max_size=7))
    def check(components):
        surface = {"components": components}
        assert [id for id, _ in page.evaluate(DRAW, surface)] == [node.id for node in Tree(surface).nodes]

    check()


def accepts(surface, id):
    try:
        check_answer(surface, id, None)
    except Refused:
        return False
    return True


def test_both_find_the_same_buttons_enabled(stage, page):
    flags = [
        True,
        False,
        "true",
        "false",
        "",
        "yes",
        1,
        0,
        at("on"),
        at("/none", default=True),
        at("/gone", default=True),
    ]
    buttons = [part(f"flag-{n}", "Button", action="go", disabled=flag) for n, flag in enumerate(flags)]
    buttons += [part(f"action-{n}", "Button", action=each) for n, each in enumerate([1, "", True, {"name": 1}])]
    surface = {"components": buttons, "data_model": {"on": True, "none": None}, "wait_for_action": True}
    stage.show()
    assert dict(page.evaluate(DRAW, surface)) == {each["id"]: not accepts(surface, each["id"]) for each in buttons}


def test_the_server_accepts_defaults_gates_and_new_paths(stage, page):
    stage.show(
        part("lock", "Switch", label="Lock", checked=at("/lock")),
        part("gated", "TextField", label="Gated", value=at("/new/deep"), disabled=at("/lock")),
        part("fixed", "TextField", value=at("/fixed", default="x"), disabled=True),
        part("preset", "Select", options=[1, 2], value=at("/preset", default=2)),
        part("count", "TextField", label="Count", type="number", value=at("/count", default=3)),
        part("extra", "TextArea", label="Extra", format="json", value=at("/list/2")),
        SEND,
        model={"lock": True, "list": [0]},
    )
    page.get_by_label("Lock").uncheck()
    page.get_by_label("Gated").fill("open")
    page.get_by_label("Count").clear()
    page.get_by_label("Extra").fill('{"a": 1}')
    answer = check_answer(stage.surface, "send", stage.answer())
    assert answer.data_model == {
        "lock": False,
        "new": {"deep": "open"},
        "fixed": "x",
        "preset": 2,
        "count": None,
        "list": [0, None, {"a": 1}],
    }


def test_both_sides_judge_what_was_typed_and_not_what_the_author_gave(stage, page):
    mail = part("mail", "TextField", type="email", value=at("/mail"))
    stage.show(
        mail, SEND, part("back", "Button", label="Back", action="back", validate=False), model={"mail": "unknown"}
    )
    assert check_answer(stage.surface, "send", stage.answer()).data_model == {"mail": "unknown"}
    page.get_by_role("textbox").fill("manager")
    stage["send"].click()
    assert page.get_by_role("alert").is_visible() and len(stage.actions) == 1
    with pytest.raises(Refused, match="email"):
        check_answer(stage.surface, "send", {"mail": "manager"})
    stage["back"].click()
    assert len(stage.actions) == 2
    assert check_answer(stage.surface, "back", {"mail": "manager"}).data_model == {"mail": "unknown"}


def test_the_server_accepts_an_answer_from_a_reopened_modal(stage, page):
    name = part("name", "TextField", value=at("/name"))
    stage.show(part("modal", "Modal", open=False, children=["name", "send"]), name, SEND)
    page.get_by_role("button", name="Open dialog").click()
    page.get_by_role("textbox").fill("Depot")
    assert check_answer(stage.surface, "send", stage.answer()).data_model == {"name": "Depot"}
