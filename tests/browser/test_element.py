import graphlib
import json
import re

from playwright.sync_api import expect

from tests.browser.parts import SEND, at, part

NAME = part("name", "TextField", label="Name", value=at("/name"))
IMPORT = re.compile(r'^import (?:\{[^}]*\} from )?"\./(\w+\.js)";$', re.MULTILINE)


def test_inputs_are_off_without_wait_for_action(stage, page):
    stage.show(NAME, SEND, wait=False)
    page.evaluate("element.interactive = true")
    expect(page.get_by_label("Name")).to_be_disabled()
    expect(stage["send"]).to_be_disabled()


def test_toggling_keeps_what_was_typed(stage, page):
    stage.show(NAME, part("literal", "TextField", label="Note", value="x"), SEND)
    page.get_by_label("Name").fill("Depot")
    page.get_by_label("Note").fill("EntryRow")
    page.evaluate("element.interactive = false")
    expect(stage["send"]).to_be_disabled()
    page.evaluate("element.interactive = true")
    expect(page.get_by_label("Note")).to_have_value("EntryRow")
    assert stage.answer() == {"name": "Depot"}


def test_a_recorded_answer_is_shown_read_only(stage, page):
    other = part("other", "Button", action="other")
    stage.show(NAME, SEND, other, model={"name": ""}, interactive=False, dataModel={"name": "Depot"}, chosen="send")
    expect(page.get_by_label("Name")).to_have_value("Depot")
    expect(page.get_by_role("button", pressed=True, disabled=True)).to_have_text("Send")


def test_neither_the_surface_nor_a_sent_answer_is_altered(stage, page):
    stage.show()
    surface = {"components": [NAME, SEND], "data_model": {"name": ""}, "wait_for_action": True}
    page.evaluate("(surface) => element.show(window.surface = surface)", surface)
    for name in ["a", "b"]:
        page.get_by_label("Name").fill(name)
        stage["send"].click()
    assert [action["dataModel"] for action in stage.actions] == [{"name": "a"}, {"name": "b"}]
    assert page.evaluate("surface") == surface


def test_nothing_shows_before_the_styles(stage, page):
    stage.show()
    assert not page.evaluate(
        """(surface) => {
            const fresh = document.body.appendChild(document.createElement("toolpane-surface"));
            fresh.show(surface);
            return fresh.shadowRoot.querySelector("button").checkVisibility();
        }""",
        {"components": [SEND]},
    )


def test_the_modules_work_as_one_script_in_a_sandbox(page, static):
    sources = {path.name: path.read_text() for path in (static / "surface").glob("*.js")}
    order = graphlib.TopologicalSorter({name: IMPORT.findall(source) for name, source in sources.items()})
    script = re.sub(r"(?m)^export ", "", IMPORT.sub("", "".join(sources[name] for name in order.static_order())))
    styles = "".join(path.read_text() for path in [static / "theme.css", *sorted(static.glob("surface/*.css"))])
    surface = {"components": [NAME, SEND], "wait_for_action": True}
    policy = "default-src 'none'; script-src 'unsafe-inline'"
    page.set_content('<iframe sandbox="allow-scripts"></iframe>')
    page.locator("iframe").evaluate(
        "(frame, document) => { frame.srcdoc = document }",
        f"""<meta http-equiv="Content-Security-Policy" content="{policy}">
        <toolpane-surface></toolpane-surface><output></output>
        <script type="module">{script}
        SurfaceElement.styles = {json.dumps(styles)};
        document.querySelector("toolpane-surface").show({json.dumps(surface)});
        const output = document.querySelector("output");
        addEventListener("action", (event) => output.append(event.detail.dataModel.name));
        </script>""",
    )
    frame = page.frame_locator("iframe")
    expect(frame.get_by_role("button")).to_have_css("border-radius", "8px")
    frame.get_by_label("Name").press_sequentially("Depot\n")
    expect(frame.locator("output")).to_have_text("Depot")
