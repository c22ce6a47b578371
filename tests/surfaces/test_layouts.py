from hypothesis import given

from tests.surfaces.samples import at, json, part, surfaces
from toolpane.surfaces import as_text
from toolpane.surfaces.text import Writer
from toolpane.surfaces.tree import Tree


@given(surfaces, json)
def test_a_layout_that_was_read_before_gives_the_same_text_with_other_data(surface, other):
    for each in ({"data_model": {}, **surface}, {**surface, "data_model": other}):
        assert as_text(each) == Writer(Tree(each)).write()


def test_nothing_of_one_calls_data_reaches_the_next():
    components = [part("name", "TextField", label="Name", value=at("/name", default="none"))]
    texts = [as_text({"components": components, "data_model": model}) for model in ({"name": "first"}, {})]
    assert texts == ["- Name (text): first", "- Name (text): none"]


def test_bound_children_follow_the_data():
    components = [
        part("a", "Text", content="A"),
        part("b", "Text", content="B"),
        part("row", "Row", children=at("/ids")),
    ]
    texts = [as_text({"components": components, "data_model": {"ids": ids}}) for ids in (["a", "b"], ["b", "a"])]
    assert texts == ["A\n\nB", "B\n\nA"]
