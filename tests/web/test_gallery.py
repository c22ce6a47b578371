"""The gallery's sources, saved and run as an author would."""

import pytest

from tests.servers import write_files
from toolpane.surfaces.props import CATALOG
from toolpane.testing import Client
from toolpane.web.gallery import examples


def nested(surface):
    """The components with their children in place of ids, which the builders choose for themselves."""
    by_id = {each["id"]: each for each in surface["components"]}

    def resolved(part):
        inner = {"children": [resolved(by_id[id]) for id in part.get("children", ())]}
        inner["tabs"] = [resolved(tab) for tab in part.get("tabs", ())]
        return part | inner | ({"id": None} if "component" in part else {})

    return resolved(surface["components"][0])


def without_defaults(part):
    defaults = {name: prop.default for name, prop in CATALOG[part["component"]].props.items()}
    return {name: value for name, value in part.items() if name not in defaults or value != defaults[name]}


def drawn(surface):
    components = [without_defaults(each) for each in surface["components"]]
    return nested({"components": components}), len(components), surface.get("data_model")


@pytest.mark.parametrize("example", examples(), ids=lambda example: example.title)
def test_each_source_shows_its_example(tmp_path, example):
    for source in example.sources:
        with Client(write_files(tmp_path / source.language, source.files)) as client:
            reply = client.call("show_" + example.title.lower().replace(" ", "_"))
            assert reply.warnings == []
            assert drawn(reply.surface) == drawn(example.surface)
            assert reply.waits == example.surface.get("wait_for_action", False)
            if example.title == "Loaders":
                assert reply.wait().answer["action"]["name"] in ("exported", "drawn")
