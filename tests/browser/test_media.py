from playwright.sync_api import expect

from tests.browser.parts import at, part


def fetched(server, mark):
    return [referrer for path, referrer in server.requests if path.endswith(mark)]


def test_an_image_from_a_listed_host_loads_by_itself(stage, server):
    source = f"{server.url}/dot.svg?listed"
    stage.show(part("a", "Image", src=source, alt="Dot", width="64", height=32), imageHosts=["127.0.0.1"])
    image = stage["a"].get_by_alt_text("Dot")
    expect(image).to_have_js_property("naturalWidth", 8)
    assert (image.bounding_box()["width"], image.bounding_box()["height"]) == (64, 32)
    assert fetched(server, "?listed") == [None]


def test_other_images_wait_for_a_click(stage, server):
    sources = {"far": f"http://localhost:{server.server_port}/dot.svg?far", "near": "dot.svg?near"}
    stage.show(*(part(id, "Image", src=src) for id, src in sources.items()), imageHosts=["127.0.0.1"], wait=False)
    for id in sources:
        assert stage[id].locator("img").count() == len(fetched(server, f"?{id}")) == 0
        stage[id].get_by_role("button", name="Load image from").click()
        expect(stage[id].locator("img")).to_have_js_property("naturalWidth", 8)
        assert fetched(server, f"?{id}") == [None]


def test_a_small_image_s_stand_in_has_room_for_its_words(stage, server):
    image = part("a", "Image", src=f"{server.url}/dot.svg", alt="Dot", width=80, height=40)
    stage.show(part("row", "Row", children=["a"]), image)
    assert stage["a"].bounding_box()["height"] < 120


def test_a_wildcard_covers_subdomains_only(stage, server):
    hosts = ["a.cdn.localhost", "cdn.localhost", "xcdn.localhost", "a.cdn.localhost@localhost"]
    images = [part(host, "Image", src=f"http://{host}:{server.server_port}/dot.svg") for host in hosts]
    stage.show(*images, imageHosts=["*.CDN.localhost"])
    assert [stage[host].get_by_role("button").count() for host in hosts] == [0, 1, 1, 1]


def test_a_click_allows_one_address(stage, page):
    stage.show(
        part("url", "TextField", value=at("/url")),
        part("a", "Image", src=at("/url")),
        model={"url": "/dot.svg"},
    )
    stage["a"].get_by_role("button").click()
    page.get_by_role("textbox").fill("/dot.svg?other")
    expect(stage["a"].get_by_role("button")).to_be_visible()


def test_unsafe_sources_cannot_be_loaded(stage, page, server):
    own = server.url.removeprefix("http:")
    sources = [
        "data:image/png,",
        " JavaScript:0",
        "java\nscript:0",
        own,
        f"/\\{own[2:]}",
        f"/\t{own[1:]}",
        "",
        None,
    ]
    stage.show(*(part(n, "Image", src=src) for n, src in enumerate(sources)), imageHosts=["127.0.0.1"])
    expect(page.locator("[data-id]")).to_have_text(["Image unavailable"] * len(sources))


def test_avatar_falls_back_to_letters(stage, server):
    stage.show(
        part("broken", "Avatar", src=f"{server.url}/gone.png", fallback="QA"),
        part("bare", "Avatar", alt="support desk team"),
        part("unlisted", "Avatar", src="/dot.svg", fallback="HR"),
        imageHosts=["127.0.0.1"],
    )
    expect(stage["broken"]).to_have_text("QA")
    expect(stage["bare"].get_by_role("img", name="support desk team")).to_have_text("SD")
    stage["unlisted"].get_by_role("button", name="HR").click()
    expect(stage["unlisted"].locator("img")).to_have_js_property("naturalWidth", 8)
