from playwright.sync_api import expect

from tests.browser.parts import at, part, text


def test_text_stays_text(stage, page):
    markup = "<b>bold</b> & <img src=x>"
    stage.show(part("a", "Text", text=markup, variant="heading", weight="normal"), text("b", 0))
    expect(page.get_by_role("heading", level=2)).to_have_text(markup)
    expect(stage["a"]).to_have_css("font-weight", "400")
    expect(stage["b"]).to_have_text("0")


def test_bindings_follow_rfc_6901(stage, page):
    paths = ["/a~1b/~0c", "/list/1", "/~01", "/list/length", "/constructor", "/none", "list"]
    model = {"a/b": {"~c": "escaped"}, "list": ["x", "second"], "~1": "tilde", "none": None}
    stage.show(*(text(path, at(path, default="-")) for path in paths), model=model)
    expect(page.locator("[data-id]")).to_have_text(["escaped", "second", "tilde", "-", "-", "-", "-"])


def test_badge_variants_differ(stage, page):
    variants = ["default", "secondary", "outline", "destructive", "warning", "success"]
    stage.show(*(part(each, "Badge", text=each, variant=each) for each in variants))
    badges = page.locator("[data-id]")
    expect(badges).to_have_text(variants)
    assert len(set(badges.evaluate_all("(all) => all.map((each) => getComputedStyle(each).color)"))) == 6


def test_only_an_alert_of_failure_interrupts(stage, page):
    stage.show(
        part("a", "Alert", title="Failed", message="No stock", variant="error"),
        part("b", "Alert", content="Saved"),
    )
    expect(page.get_by_role("alert")).to_have_text("FailedNo stock")
    expect(page.get_by_role("status")).to_have_text("Saved")


def test_progress_reads_numbers_from_strings(stage):
    stage.show(
        part("a", "Progress", value="3", max="12"),
        part("b", "Progress", value=""),
        part("c", "Progress", value=73),
    )
    assert [stage[id].evaluate("(bar) => bar.position") for id in "abc"] == [0.25, 0, 0.73]


def test_divider_runs_across_or_down(stage):
    stage.show(part("a", "Divider"), part("row", "Row", children=["b"]), part("b", "Divider", orientation="vertical"))
    across, down = stage["a"].bounding_box(), stage["b"].bounding_box()
    assert across["height"] == down["width"] == 1
    assert across["width"] > 1000 and down["height"] >= 20


def test_list_takes_records_and_strings(stage):
    items = [{"id": "1", "label": "One"}, "Two"]
    markers = {"bullet": "disc", "number": "decimal", "none": "none", "plain": "none"}
    stage.show(*(part(each, "List", items=items, variant=each) for each in markers))
    for variant, marker in markers.items():
        expect(stage[variant].locator("li")).to_have_text(["One", "Two"])
        expect(stage[variant].locator("li").first).to_have_css("list-style-type", marker)
