import pytest
from playwright.sync_api import expect

from tests.browser.parts import SEND, at, part, text


def test_row_and_column_lay_out_their_children(stage):
    stage.show(
        part("row", "Row", children=["a", "b"], gap="4", justify="end"),
        part("column", "Column", children=["c", "d"]),
        *map(text, "abcd"),
    )
    row, a, b, c, d = (stage[id].bounding_box() for id in ["row", *"abcd"])
    assert (a["y"], b["x"] - a["x"] - a["width"]) == (b["y"], pytest.approx(16))
    assert b["x"] + b["width"] == pytest.approx(row["x"] + row["width"])
    assert (c["x"], c["width"], d["y"] - c["y"] - c["height"]) == (d["x"], row["width"], 8)


def test_card_holds_its_title_and_children(stage):
    stage.show(part("card", "Card", title=at("/title"), children=["body"]), text("body"), model={"title": "Order"})
    expect(stage["card"].get_by_role("heading")).to_have_text("Order")
    expect(stage["card"].get_by_text("body")).to_be_visible()


def test_tabs_switch_by_click_and_keyboard_even_when_read_only(stage, page):
    tabs = [{"id": id, "label": id.upper(), "children": [id]} for id in "abc"]
    stage.show(*map(text, "abc"), part("tabs", "Tabs", tabs=tabs, defaultValue="b"), wait=False)
    expect(page.get_by_role("tabpanel")).to_have_text("b")
    page.get_by_role("tab", name="C").click()
    expect(page.get_by_role("tabpanel")).to_have_text("c")
    for key, id in [("ArrowRight", "a"), ("End", "c"), ("ArrowLeft", "b")]:
        page.keyboard.press(key)
        expect(page.get_by_role("tabpanel")).to_have_text(id)
        expect(page.get_by_role("tab", selected=True)).to_be_focused()


def test_plain_children_are_tabs(stage, page):
    stage.show(
        part("tabs", "Tabs", children=["a", "gone", "b", "c"], defaultValue="c"),
        part("a", "Card", title="First"),
        part("b", "Badge", label="Second"),
        text("c", "Third"),
    )
    expect(page.get_by_role("tab")).to_have_text(["First", "Second", "c"])
    expect(page.get_by_role("tabpanel")).to_have_text("Third")


def test_modal_closes_and_reopens(stage, page):
    stage.show(part("modal", "Modal", title="Sure?", children=["send"]), SEND)
    page.get_by_role("dialog", name="Sure?").get_by_role("button", name="Close").click()
    expect(stage["send"]).to_be_hidden()
    page.keyboard.press("Enter")
    expect(stage["send"]).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Open “Sure?”")).to_be_focused()


def test_modal_follows_its_binding(stage, page):
    stage.show(
        part("more", "Switch", label="More", checked=at("/on")),
        part("modal", "Modal", open=at("/on", default=False)),
    )
    expect(page.get_by_role("dialog")).to_be_hidden()
    page.get_by_label("More").check()
    expect(page.get_by_role("dialog")).to_be_visible()
