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
    stage.show(chart(type="pie"))
    expect(page.locator(".legend span")).to_have_text(["Jan · 25%", "Feb · 75%"])
    stage.show(chart(type="pie", data=[{"month": n, "net": 1} for n in range(10)]))
    expect(page.locator(".legend span").last).to_have_text("3 others · 30%")


def test_a_chart_has_a_text_alternative(stage, page):
    stage.show(chart(series=[{"key": "net", "label": "Net"}]))
    expect(page.get_by_role("img").first).to_have_accessible_name("Profit: bar chart of Net by month")
    page.get_by_text("Show data").click()
    expect(page.get_by_role("cell")).to_have_text(["Jan", "10", "Feb", "30", "Mar", "", "Apr", "-10"])
