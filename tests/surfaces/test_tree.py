import json as jsonlib
import random
import subprocess
from contextlib import suppress
from pathlib import Path

import jsonschema_rs
from hypothesis import given, settings

import toolpane
from tests.surfaces.samples import at, json, part, surfaces, waiting
from toolpane.errors import Refused
from toolpane.surfaces import (
    MAX_COMPONENTS,
    answer_from_form,
    as_text,
    check_answer,
    elicitation_form,
    flaws,
    loaders,
    title,
)
from toolpane.surfaces.bindings import resolve
from toolpane.surfaces.tree import Tree
from toolpane.surfaces.values import flag, number


def order(*components):
    return [node.id for node in Tree({"components": list(components)}).nodes]


def test_roots_may_come_last_and_cycles_follow_them():
    assert order(
        part("x", "Row", children=["y"]),
        part("y", "Row", children=["x"]),
        part("leaf", "Text"),
        part("odd", "Unknown", children=["leaf"]),
        part("root", "Tabs", children=["leaf", "gone"], tabs=[{"children": ["odd"]}]),
    ) == ["root", "odd", "leaf", "x", "y"]


def in_renderer(node, function, cases):
    """What a JavaScript function, which may use the renderer's modules, returns for each case."""
    folder = (Path(toolpane.__file__).parent / "browser/surface").as_uri()
    script = f"""
        import {{ DataModel, drawingOrder }} from "{folder}/model.js";
        import {{ asFlag, asNumber }} from "{folder}/values.js";
        import {{ json }} from "node:stream/consumers";
        console.log(JSON.stringify((await json(process.stdin)).map({function})));"""
    command = ["node", "--input-type=module", "-e", script]
    return jsonlib.loads(subprocess.check_output(command, input=jsonlib.dumps(cases), env=node, text=True))


def test_the_renderer_draws_in_the_same_order(node):
    pick = random.Random(1)
    ids = ["a", "b", "c", "d", "e", 1, "1", True, None, "", []]

    def component(index):
        children = pick.choice([at("/shared"), *(pick.sample(ids, count) for count in range(3))])
        tabs = [{"children": pick.sample(ids, 1)}]
        kind = pick.choice(["Row", "Tabs", "Text", "Odd"])
        return part(pick.choice(ids), kind, index=index, tabs=tabs, children=children)

    cases = [
        {"components": list(map(component, range(7))), "data_model": {"shared": pick.sample(ids, 3)}}
        for _ in range(500)
    ]
    function = "(s) => drawingOrder(s.components, new DataModel(s.data_model)).map(({ spec }) => spec.index)"
    assert in_renderer(node, function, cases) == [[each.index for each in Tree(case).nodes] for case in cases]


def test_the_renderer_reads_values_the_same_way(node):
    model = {"a": {"b/c": [5, None]}, "none": None}
    paths = ["", "/", "a", "/a/b~1c/0", "/a/b~1c/00", "/a/b~1c/1", "/a/b~1c/length", "/none", "/constructor"]
    cases = [None, True, False, 0, 2, "", " ", "0", " 7.5", "1e3", "false", "no", [], {}]
    cases += [at(path, default="d") for path in paths]
    function = f"""(given) => [new DataModel({jsonlib.dumps(model)}).resolve(given)]
        .flatMap((value) => [value, asFlag(value), asNumber(value)])"""
    values = [resolve(case, model) for case in cases]
    assert in_renderer(node, function, cases) == [[value, flag(value), number(value)] for value in values]


def test_the_deepest_surface_needs_no_recursion():
    chain = [part(n, "Card", children=[n + 1]) for n in range(MAX_COMPONENTS - 2)]
    surface = waiting(*chain, part(MAX_COMPONENTS - 2, "Text", content="Bottom"))
    assert flaws(surface) == []
    assert title(surface) == "Bottom"
    assert as_text(surface) == "Bottom\n\n- Button: Go (action go)"


def test_deep_data_needs_no_recursion():
    def nest():
        value = []
        for _ in range(3_000):
            value = [value]
        return value

    surface = waiting(part("t", "Text", content=at("/deep")), data={"deep": nest()})
    assert as_text(surface).endswith("Go (action go)")
    assert check_answer(surface, "go", {"deep": nest()}).name == "go"


@settings(max_examples=300)
@given(surfaces | json)
def test_no_json_breaks_a_reader(surface):
    assert all(flaw.message for flaw in flaws(surface))
    assert len(as_text(surface)) < 40_000
    assert "\n" not in title(surface)
    assert all(spec.interval >= 1 for spec in loaders(surface))
    if form := elicitation_form(surface):
        jsonschema_rs.validator_for(jsonlib.loads(jsonlib.dumps(form.schema)))
        with suppress(Refused):
            check_answer(surface, *answer_from_form(surface, dict.fromkeys(form.schema["properties"], "go")))
