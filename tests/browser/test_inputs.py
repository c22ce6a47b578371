import pytest
from playwright.sync_api import expect

from tests.browser.conftest import Stage
from tests.browser.parts import SEND, at, part, text


def field(id, component="TextField", **props):
    return part(id, component, **{"label": id, "value": at(f"/{id}"), **props})


def test_typing_updates_what_is_bound_and_keeps_the_caret(stage, page):
    stage.show(
        field("name", value=None, text=at("/user/name")),
        text("echo", at("/user/name")),
        text("whole", at("/user")),
        part("other", "List", items=at("/items")),
        model={"user": {"name": "ad"}, "items": ["kept"]},
    )
    item = stage["other"].locator("li").element_handle()
    page.get_by_label("name").focus()
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    page.keyboard.type("bc")
    expect(stage["echo"]).to_have_text("abcd")
    expect(stage["whole"]).to_have_text('{"name":"abcd"}')
    assert item.evaluate("(node) => node.isConnected")


def test_a_number_field_answers_a_number_or_null(stage, page):
    stage.show(field("hours", type="number", value=at("/hours", default=1)), SEND)
    page.get_by_label("hours").clear()
    assert stage.answer() == {"hours": None}
    page.get_by_label("hours").press_sequentially("7.05")
    assert stage.answer() == {"hours": 7.05}


@pytest.mark.parametrize(
    ("locale", "meanings"),
    [
        (
            "en-US",
            {"12,50": 12.5, "1.250": 1.25, "1,200.50": 1200.5, "1 200": 1200, "１２": 12, "1,250": None, "1,2,3": None},
        ),
        ("de-DE", {"12.50": 12.5, "1,250": 1.25, "1.200,50": 1200.5, "0.125": 0.125, "1.250": None, "1e999": None}),
    ],
)
def test_a_number_is_taken_as_it_was_meant_or_not_at_all(browser, server, locale, meanings):
    with browser.new_context(locale=locale) as context:
        page = context.new_page()
        page.goto(server.url)
        stage = Stage(page)
        stage.show(field("sum", type="number"), SEND)
        for typed, meant in meanings.items():
            page.get_by_label("sum").fill(typed)
            page.get_by_label("sum").press("Enter")
            expect(page.get_by_role("alert")).to_have_count(int(meant is None))
        assert [each["dataModel"]["sum"] for each in stage.actions] == list(filter(None, meanings.values()))


def test_neither_the_wheel_nor_the_browser_changes_what_was_typed(stage, page):
    stage.show(field("sum", type="number"), field("mail", type="email"), SEND)
    page.get_by_label("mail").fill("anna@müller.de")
    page.get_by_label("sum").click()
    page.keyboard.type("5")
    page.mouse.wheel(0, 100)
    assert stage.answer() == {"sum": 5, "mail": "anna@müller.de"}


@pytest.mark.parametrize("type", ["text", "password"])
def test_pasted_line_breaks_arrive(stage, page, type):
    stage.show(field("from", "TextArea"), field("to", type=type), SEND, model={"from": "b\nc", "to": "ad"})
    page.get_by_label("from").press("Control+a")
    page.keyboard.press("Control+c")
    page.get_by_label("to").press("End")
    for key in ("ArrowLeft", "Control+v", "!"):
        page.keyboard.press(key)
    assert stage.answer()["to"] == "ab\nc!d"
    expect(page.get_by_label("to")).to_have_css("-webkit-text-security", "disc" if type == "password" else "none")


def test_all_mistakes_show_at_once_and_the_first_is_in_view(stage, page):
    page.set_viewport_size({"width": 360, "height": 500})
    stage.show(
        part("tabs", "Tabs", children=["intro", "code"]),
        text("intro"),
        field("code", pattern=r"^CC-\d{3}$", example="CC-123"),
        text("long", "line\n" * 60),
        field("slow", pattern="^(a+)+$"),
        field("name", required=True),
        SEND,
        model={"code": "12", "slow": "a" * 60 + "!"},
    )
    page.get_by_label("name").press("Enter")
    expect(page.get_by_role("alert")).to_have_text(
        ["This is not in the right format. For example: CC-123", "This field is required."]
    )
    expect(page.get_by_role("textbox", name="code")).to_be_focused()
    expect(page.get_by_role("alert").first).to_be_in_viewport(ratio=1)


def test_a_list_that_may_be_null_can_be_emptied_and_unset(stage, page):
    stage.show(field("tags", "MultiSelect", options=["a"], nullable=True), SEND, model={"tags": ["a"]})
    page.get_by_role("checkbox").uncheck()
    assert stage.answer() == {"tags": []}
    page.get_by_role("button", name="Unset tags").press("Enter")
    expect(page.get_by_role("checkbox")).to_be_focused()
    assert stage.answer() == {"tags": None}


def test_only_changes_and_defaults_are_written(stage, page):
    stage.show(
        field("untouched"),
        field("literal", value="draft"),
        field("preset", value=at("/a/preset", default="x")),
        field("locked", value=at("/locked", default="x"), disabled=True),
        field("nested", value=at("/b/c/d")),
        field("item", value=at("/list/1")),
        field("reserved", value=at("/__proto__/mark")),
        SEND,
        model={"list": ["first"]},
    )
    expect(page.get_by_label("locked")).to_have_value("x")
    for label in ["literal", "nested", "item", "reserved"]:
        page.get_by_label(label).fill("y")
    assert stage.answer() == {"a": {"preset": "x"}, "locked": "x", "b": {"c": {"d": "y"}}, "list": ["first", "y"]}
    assert page.evaluate("({}).mark") is None


def test_text_area_takes_lines(stage, page):
    stage.show(field("notes", "TextArea", rows="5"), SEND)
    expect(page.get_by_label("notes")).to_have_attribute("rows", "5")
    page.get_by_label("notes").press_sequentially("a\nb")
    assert stage.actions == []
    assert stage.answer() == {"notes": "a\nb"}


def test_select_keeps_the_type_of_a_value(stage, page):
    options = ["1", {"value": 1, "label": "One"}, {"value": False, "label": "No"}]
    stage.show(field("pick", "Select", options=options, required=True), SEND, model={"pick": 1})
    expect(page.locator("option:checked")).to_have_text("One")
    page.get_by_label("pick").select_option(label="No")
    assert stage.answer()["pick"] is False
    page.get_by_label("pick").select_option(label="1")
    assert stage.answer() == {"pick": "1"}


def test_check_box_and_switch_answer_booleans(stage, page):
    stage.show(
        field("box", "CheckBox"),
        part("on", "Switch", label="On", checked=at("/on")),
        SEND,
        model={"box": "false", "on": True},
    )
    page.get_by_role("checkbox", checked=False).click()
    page.get_by_role("switch", checked=True).press("Space")
    assert stage.answer() == {"box": True, "on": False}


def test_slider_starts_empty_and_moves_in_steps(stage, page):
    stage.show(field("score", "Slider", min="1", max=5, step=0.5), SEND, model={"score": ""})
    expect(stage["score"]).to_have_text("score–")
    page.get_by_role("slider").click(position={"x": 4, "y": 8})
    assert stage.answer() == {"score": 1}
    page.get_by_role("slider").press("ArrowRight")
    expect(stage["score"]).to_have_text("score1.5")
    assert stage.answer() == {"score": 1.5}


def test_an_empty_slider_s_lowest_value_is_chosen_by_keyboard(stage, page):
    for key, score in (("Home", 1), ("ArrowLeft", 1), ("Tab", None)):
        stage.show(field("score", "Slider", min=1, max=5), SEND, model={"score": None})
        page.get_by_role("slider").press(key)
        assert stage.answer() == {"score": score}


def test_no_password_reaches_a_draft(stage, page):
    types = {"name": "text", "pin": "Password", "shown": at("/type")}
    rows = field("rows", "FieldList", item={"component": "TextField", "type": "password"})
    stage.show(*(field(id, "TextField", type=type) for id, type in types.items()), rows, model={"type": "text"})
    page.evaluate("window.edits = []; element.addEventListener('edit', (event) => edits.push(event.detail))")
    for id in types:
        stage[id].locator("input").fill("typed")
    page.get_by_role("button", name="Add").click()
    page.keyboard.type("typed")
    assert page.evaluate("edits") == [{"path": "/name", "value": "typed"}]


def test_a_json_box_that_takes_a_secret_reaches_no_draft(stage, page):
    schemas = {"keys": {"additionalProperties": {"format": "password"}}, "counts": {"type": "object"}}
    stage.show(*(field(id, "TextArea", format="json", schema=schema) for id, schema in schemas.items()))
    page.evaluate("window.edits = []; element.addEventListener('edit', (event) => edits.push(event.detail.path))")
    for id in schemas:
        stage[id].locator("textarea").fill("{}")
    assert page.evaluate("edits") == ["/counts"]


def test_a_time_with_microseconds_is_shown_and_arrives_whole(stage):
    model = {"day": "2026-03-29T02:30:01.123456", "clock": "09:30:15.123456"}
    types = {"day": "datetime-local", "clock": "time"}
    stage.show(*(field(id, "TextField", type=type, required=True) for id, type in types.items()), SEND, model=model)
    for id, value in model.items():
        expect(stage[id].locator("input")).to_have_value(value[:-3])
    assert stage.answer() == model


def test_button_takes_two_forms_of_action(stage):
    actions = {
        "short": "go",
        "long": {"name": "stop", "extra": 1},
        "wrapped": {"event": {"name": "x"}},
        "bound": at("/a"),
    }
    stage.show(*(part(id, "Button", label=id, action=action) for id, action in actions.items()), model={"a": "x"})
    stage["short"].click()
    stage["long"].click()
    assert stage.actions == [
        {"name": "go", "sourceComponentId": "short", "dataModel": {"a": "x"}},
        {"name": "stop", "sourceComponentId": "long", "dataModel": {"a": "x"}},
    ]
    expect(stage["wrapped"]).to_be_disabled()
    expect(stage["bound"]).to_be_disabled()


def test_required_inputs_hold_a_button_back_and_are_revealed(stage, page):
    stage.show(
        part("tabs", "Tabs", children=["intro", "modal"]),
        text("intro"),
        part("modal", "Modal", children=["name", "terms"]),
        field("name", required=True),
        field("terms", "CheckBox", required=True),
        field("off", required=True, disabled=True),
        SEND,
        part("cancel", "Button", action="cancel", validate=False),
        model={"name": " "},
    )
    stage["send"].click()
    expect(page.get_by_role("textbox", name="name")).to_be_focused()
    expect(page.get_by_role("textbox", name="name")).to_have_accessible_description("This field is required.")
    page.keyboard.type("x")
    expect(page.get_by_role("alert")).to_have_text(["Check this to continue."])
    page.keyboard.press("Escape")
    stage["send"].click()
    expect(page.get_by_role("checkbox")).to_be_focused()
    assert stage.actions == []
    assert "terms" not in stage.answer("cancel")
    page.get_by_role("checkbox").check()
    assert stage.answer()["terms"] is True


def test_a_value_that_does_not_fit_is_named_at_its_field(stage, page):
    stage.show(
        field("mail", type="email"),
        field("count", type="number", max=5),
        field("extra", "TextArea", format="json"),
        SEND,
    )
    for label, value in {"mail": "nobody", "count": "6", "extra": "{"}.items():
        page.get_by_label(label).fill(value)
    stage["send"].click()
    expect(page.get_by_role("alert")).to_contain_text(["@", "5", "JSON"])
    assert stage.actions == []


def test_enter_presses_the_primary_or_only_button(stage, page):
    other = part("other", "Button", action="other")
    primary = {**SEND, "variant": "primary"}
    for buttons in [[SEND], [other, primary], [other, SEND], [other, {**primary, "disabled": True}]]:
        stage.show(field("name"), *buttons)
        page.get_by_label("name").press("Enter")
    assert [action["name"] for action in stage.actions] == ["submit", "submit"]
