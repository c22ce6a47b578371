import pytest
from playwright.sync_api import expect

from tests.browser.parts import part


def tell(stage, **state):
    stage.page.evaluate("(state) => element.setLoader('job', state)", state)


def running(stage):
    return stage["job"].evaluate(
        "(node) => node.getAnimations({subtree: true}).filter((each) => each.playState === 'running').length"
    )


def share(stage):
    return stage["job"].locator(".level").bounding_box()["width"] / stage["job"].bounding_box()["width"]


def test_a_poll_shows_what_the_host_reports(stage, page, server):
    stage.show(part("job", "Loader", poll="/status", timeout=1, style="progress", message="Starting", action="done"))
    expect(page.get_by_role("status")).to_have_text("Starting")
    tell(stage, progress=40, message="Copying")
    tell(stage, progress=None, elapsed=5)
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "40")
    expect(page.get_by_role("status")).to_have_text("Copying")
    assert "/status" not in dict(server.requests)


def test_a_timeout_runs_on_from_the_elapsed_time_and_fires_nothing(stage, page):
    stage.show(part("job", "Loader", timeout="1000", style="progress", action="done"))
    tell(stage, elapsed=500)
    assert share(stage) == pytest.approx(0.5, abs=0.05)
    tell(stage, elapsed=999.9)
    stage["job"].evaluate("(node) => Promise.all(node.getAnimations({subtree: true}).map((each) => each.finished))")
    assert (share(stage), stage.actions) == (1, [])


def test_done_stops_every_style(stage):
    for style in ["spinner", "progress", "image"]:
        for mode in [{"timeout": 60}, {"poll": "/status"}]:
            stage.show(part("job", "Loader", style=style, **mode))
            assert running(stage)
            tell(stage, done=True)
            expect(stage["job"]).to_have_text("Finished")
            stage.page.wait_for_function(
                "() => element.shadowRoot.getAnimations().every((each) => each.playState !== 'running')"
            )


def test_an_image_placeholder_has_its_aspect(stage):
    ratios = {"square": 1, "landscape": 16 / 9, "portrait": 3 / 4}
    stage.show(*(part(aspect, "Loader", style="image", aspect=aspect) for aspect in ratios))
    for aspect, ratio in ratios.items():
        box = stage[aspect].get_by_role("progressbar").bounding_box()
        assert box["width"] / box["height"] == pytest.approx(ratio)
