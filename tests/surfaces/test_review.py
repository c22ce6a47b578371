import pytest

from tests.surfaces.samples import at, part, waiting
from toolpane.surfaces import flaws


def is_template(value):
    return isinstance(value, str) and "{{" in value


@pytest.mark.parametrize(
    ("component", "path", "says"),
    [
        ("text", (), "must be a mapping"),
        ({"component": "Divider"}, (), "needs an `id`"),
        (part("a", "Tabel"), ("component",), "no component `Tabel`; did you mean"),
        (part("a", "Card", titel="x"), ("titel",), "did you mean `title`?"),
        (part("a", "Badge", text="x", variant="sucess"), ("variant",), "did you mean `success`?"),
        (part("a", "Progress", value="most"), ("value",), "must be a number"),
        (part("a", "Progress", value=at("/name")), ("value",), "bound to `/name`, must be a number"),
        (part("a", "Text", content=at("/nmae")), ("content", "path"), "did you mean `name`?"),
        (part("a", "Text", content=at("user.name")), ("content", "path"), "did you mean `/user/name`?"),
        (part("a", "Divider", className="p-4 p-7 fixed"), ("className",), "has no `p-7 fixed`"),
        (part("a", "Text"), (), "needs `content`"),
        (part("a", "Row", children=["og"]), ("children", 0), "no component has the id `og`"),
        (part("a", "Row", children=["a"]), ("children", 0), "contain itself"),
        (part("a", "Row", children=["go", "go"]), ("children", 1), "listed twice"),
        (part("a", "Row", children="go"), ("children",), "a list of ids"),
        (part("a", "Tabs", tabs=[{"children": ["x"]}]), ("tabs", 0, "children", 0), "no component"),
        (part("a", "Divider", children=["go"]), ("children",), "not a container"),
        (part("a", "Button", label="x", action={"event": "x"}), ("action",), "`{name}`"),
        (part("a", "TextField", value="fixed"), (), "bind it, as in `value: {path: /a}`"),
        (part("a", "Select", value=at("/name"), options=[{"label": "x"}]), ("options",), "item 1"),
        (part("a", "Image", src="javascript:alert(1)"), ("src",), "blocked"),
        (part("a", "Loader", action="x", poll="//host/x"), ("poll",), "one leading slash"),
        (part("a", "Loader", action="x"), (), "`timeout` or `poll`"),
    ],
)
def test_a_components_flaw(component, path, says):
    [flaw] = flaws(waiting(component, data={"name": "x"}))
    assert flaw.path == ("components", 0, *path)
    assert says in flaw.message


@pytest.mark.parametrize(
    ("keys", "path", "says"),
    [
        ({"wait_for_action": False}, ("components", 0), "add `wait_for_action: true`"),
        ({"dataModel": {}}, ("dataModel",), "did you mean `data_model`?"),
        ({"answered_by": "manager"}, ("answered_by",), "`group:NAME`"),
        ({"state": 1}, ("state",), "only `on_action`"),
        ({"components": [part("a", "Divider")]}, ("wait_for_action",), "nothing can answer"),
        (
            {"components": [part("a", "Divider")], "wait_for_action": False, "on_action": "save"},
            ("on_action",),
            "does not wait",
        ),
        (
            {"components": waiting(part("go", "Button", label="x", action="x"))["components"]},
            ("components", 1, "id"),
            "is taken",
        ),
    ],
)
def test_a_surfaces_flaw(keys, path, says):
    [flaw] = flaws(waiting() | keys)
    assert flaw.path == path
    assert says in flaw.message


def test_inputs_whose_values_are_not_sent():
    [flaw] = flaws(waiting(part("a", "Switch", checked=at("/on")), send_data_model=None))
    assert "send_data_model: true" in flaw.message


def test_what_real_surfaces_do_is_no_flaw():
    surface = waiting(
        part("tabs", "Tabs", children=["row"]),
        part("row", "Row", title="First", gap="4", children=[1]),
        part(1, "Slider", value=at("/not/yet"), min="0", max=""),
        part("echo", "Text", text=at("/not/yet")),
        part("job", "Text", text=at("/__loader_wait/message")),
        part("list", "List", items=["a", {"id": 1, "label": "b"}], variant="plain"),
        part("more", "Button", label="More", action={"name": "more", "context": {}}),
        on_action="save",
        state={"id": 1},
        answered_by="group:finance",
    )
    assert flaws(surface) == []


def test_values_known_only_at_run_time_are_not_judged():
    surface = waiting(
        "{{first}}",
        part("{{id}}", "Progress", value="{{value}}", max=at("/job/total")),
        part("{{id}}", "{{kind}}"),
        part("row", "Row", children=["made-later", "{{child}}"]),
        part("field", "TextField", value="{{binding}}"),
        data={"job": "{{job}}"},
        wait_for_action="{{wait}}",
    )
    assert len(flaws(surface)) > 5
    assert flaws(surface, unknown=is_template) == []
    assert flaws(waiting(components="{{all}}"), unknown=is_template) == []


def test_flaws_are_bounded():
    found = flaws(waiting(*(part(n, "Row", children=[f"x{n}"]) for n in range(20_001))))
    assert len(found) == 100
    assert "20,000" in found[0].message


def test_shipped_classes_and_an_info_badge_are_no_flaw():
    classes = "w-1/2 py-0.5 md:grid-cols-2 space-y-2 shadow bg-red-50 {{more}}"
    for written in (classes, classes.removesuffix("{{more}}")):
        assert (
            flaws(waiting(part("a", "Badge", text="x", variant="info", className=written)), unknown=is_template) == []
        )
