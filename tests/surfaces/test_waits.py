from tests.surfaces.samples import at, part, waiting
from toolpane.surfaces import LoaderSpec, loaders


def test_loaders():
    surface = waiting(
        part("a", "Loader", action={"name": "done"}, timeout="2.5", interval=""),
        part("b", "Loader", action="ready", timeout=9, poll=at("/url"), interval=0.1),
        part("b", "Loader", action="repeated", timeout=1),
        part("c", "Loader", timeout=1),
        data={"url": "//elsewhere"},
    )
    assert loaders(surface) == [
        LoaderSpec("a", "done", 2.5, None, 30),
        LoaderSpec("b", "ready", None, "//elsewhere", 1),
    ]
