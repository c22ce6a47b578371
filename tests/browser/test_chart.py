import pytest
from playwright.sync_api import expect

from tests.browser.parts import part

DATA = [
    {"month": "Jan", "net": 10},
    {"month": "Feb", "net": "30"},
    {"month": "Mar"},
    {"month": "Apr", "net": -10},
]


def chart(**props):
    return part("chart", "Chart", **{"title": "Profit", "data": DATA, "x": "month", "series": ["net"], **props})


def test_bars_grow_from_zero_in_proportion(stage, page):
    stage.show(chart())
    jan, feb, apr = (bar.bounding_box() for bar in page.locator("rect").all())
    assert feb["height"] == pytest.approx(3 * jan["height"], abs=0.1)
    assert apr["y"] == pytest.approx(jan["y"] + jan["height"], abs=0.1)
    expect(page.locator(".y-axis span")).to_have_text(["30", "20", "10", "0", "-10"])


def test_a_line_breaks_at_a_missing_value(stage, page):
    stage.show(chart(type="line"))
    expect(page.locator("path[class]")).to_have_attribute("d", "M12.5 50h0L37.5 0h0M87.5 100h0")


def test_a_pie_names_its_shares_and_groups_the_smallest(stage, page):
    stage.show(chart(type="pie", data=[*DATA[:3], {"month": "May", "net": 0}]))
    expect(page.locator(".legend span")).to_have_text(["Jan · 25%", "Feb · 75%", "May · 0%"])
    expect(page.get_by_text("No number for Mar.")).to_be_visible()
    stage.show(chart(type="pie", data=[{"month": n, "net": 1} for n in range(10)]))
    expect(page.locator(".legend span").last).to_have_text("3 others · 30%")


def test_what_a_pie_cannot_show_is_drawn_as_bars(stage, page):
    two_series = [{"month": "Jan", "net": 1, "tax": 2}, {"month": "Feb", "net": "1,200.50 USD"}]
    for props in ({}, {"data": two_series, "series": ["net", "tax"]}):
        stage.show(chart(type="pie", **props))
        expect(page.locator("rect")).to_have_count(3)
        expect(page.get_by_text("so these are bars")).to_be_visible()


def test_every_bar_has_its_whole_label_at_any_width(stage, page):
    names = [f"Region {n}" for n in range(10)]
    stage.show(chart(data=[{"month": name, "net": 1} for name in names]))
    for width, place in ((1280, ".x-axis span"), (360, ".bars .name")):
        page.set_viewport_size({"width": width, "height": 800})
        expect(page.locator(place)).to_have_text(names)
        assert page.locator(place).evaluate_all("(all) => all.every((each) => each.scrollWidth <= each.clientWidth)")


def test_a_chart_has_a_text_alternative(stage, page):
    stage.show(chart(series=[{"key": "net", "label": "Net"}]))
    expect(page.get_by_role("img").first).to_have_accessible_name("Profit: bar chart of Net by month")
    page.get_by_text("Show data").click()
    expect(page.get_by_role("cell")).to_have_text(["Jan", "10", "Feb", "30", "Mar", "", "Apr", "-10"])
