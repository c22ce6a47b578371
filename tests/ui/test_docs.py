import re
from pathlib import Path

import jsonschema_rs
import msgspec
import pytest
from ruamel.yaml import YAML

from toolpane.surfaces import flaws, json_schema

PAGE = (Path(__file__).parents[2] / "docs/surfaces.md").read_text(encoding="utf-8")


def results(language, source):
    if language == "yaml":
        return [YAML(typ="safe").load(source)["output"]]
    names = {}
    exec(source, names)
    return [each({}, None) for name, each in names.items() if name.startswith("show_")]


@pytest.mark.parametrize(
    "example", re.findall(r"```(python|yaml)\n(.*?)```", PAGE, re.DOTALL), ids=lambda each: each[0]
)
def test_examples_make_flawless_surfaces(example):
    made = msgspec.to_builtins(results(*example))
    assert made
    for result in made:
        assert flaws(result["__surface"]) == []
        jsonschema_rs.validate(json_schema(), result["__surface"])
