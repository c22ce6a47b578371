"""The gallery holds the renderer, the catalog and the server's answer check to each other."""

import json

import pytest

from tests.browser.parts import at
from toolpane.surfaces import check_answer
from toolpane.surfaces.props import CATALOG


@pytest.fixture(scope="module")
def gallery(static):
    return {each["title"]: each["surface"] for each in json.loads((static / "gallery.json").read_text())}


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_the_gallery_is_accessible_and_fits(stage, page, gallery, axe, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    for surface in gallery.values():
        stage.add(surface)
    page.get_by_role("button", name="Send for approval").click()
    page.get_by_text("Show data").first.click()
    assert axe(page) == []
    overflows = page.locator("html, .surface").evaluate_all("(all) => all.map((x) => x.scrollWidth - x.clientWidth)")
    assert set(overflows) == {0}


def test_the_gallery_draws_every_component_and_variant(stage, page, gallery):
    components = [component for surface in gallery.values() for component in surface["components"]]
    assert {component["component"] for component in components} == set(CATALOG)
    for kind, entry in CATALOG.items():
        for prop in {"variant", "style", "size", "orientation"} & entry.props.keys():
            shown = {each.get(prop, entry.props[prop].default) for each in components if each["component"] == kind}
            assert shown == set(entry.props[prop].kind.choices) - {"plain"}, f"{kind}.{prop}"
    for surface in gallery.values():
        stage.add(surface)
    assert sorted(stage.ids) == sorted(component["id"] for component in components)
    assert page.locator(".unknown").count() == 0


def test_any_value_in_any_prop_is_survived(stage, page):
    warnings = []
    page.on("console", lambda line: line.type == "warning" and "drawn" in line.text and warnings.append(line.text))
    junk = [
        None,
        True,
        -1e308,
        1e308,
        "",
        "__proto__",
        [],
        [None, [], {"toString": 1}],
        {"toString": 1},
        at(""),
    ]
    components = [
        {**dict.fromkeys([*entry.props, "children"], value), "id": f"{kind}-{n}", "component": kind}
        for kind, entry in CATALOG.items()
        for n, value in enumerate(junk)
    ]
    stage.show(*components, model={"a": 1})
    assert stage.ids == [component["id"] for component in components]
    assert warnings == []


def test_the_server_accepts_the_gallery_s_form(stage, page, gallery):
    stage.add(gallery["Form"])
    check_answer(stage.surface, "cancel", stage.answer("cancel"))
    page.get_by_label("Purpose").fill("Audit")
    page.get_by_label("Amount").fill("7.5")
    page.get_by_label("Date").fill("2026-04-01")
    page.get_by_label("Category").select_option(label="Equipment")
    page.get_by_label("Notes").fill("Two\nlines")
    page.get_by_role("slider").press("ArrowRight")
    page.get_by_role("switch").click()
    page.get_by_role("checkbox").click()
    assert check_answer(stage.surface, "send", stage.answer()).data_model == {
        "purpose": "Audit",
        "amount": 7.5,
        "day": "2026-04-01",
        "category": "kit",
        "notes": "Two\nlines",
        "share": 45,
        "monthly": False,
        "receipt": True,
    }
