from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from toolpane import jsontext
from toolpane.bundled import STARTERS


def test_a_folder_without_an_app_says_how_to_get_one(load_files):
    assert "`toolpane new` writes one" in load_files({"notes.txt": ""})[1][0]
    assert load_files({}, "missing")[1] == [".:1: not a folder"]


def test_a_folder_holds_one_format(load_files):
    app, problems = load_files({"manifest.yml": "modules: {}", "app.py": ""})
    assert app is None
    assert problems[0].startswith("app.py:1: `manifest.yml` already declares")


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from([None, True, 3, "", "a.b", [], [None], [[1]], {}, {"key": []}, [{"key": {}}]]))
def test_a_wrong_value_anywhere_in_a_manifest_is_a_problem_and_never_a_crash(load_files, data, value):
    manifest = YAML(typ="safe").load(STARTERS / "forge/manifest.yml")
    manifest["modules"]["action"][1]["inputs"]["title"] |= {"enum": ["a"], "default": "a"}
    manifest["modules"]["trigger"] = [{"key": "changed", "function": "addTask"}]
    manifest |= {"environment": {"variables": [{"key": "A", "default": "a"}]}, "app": {"id": None}}
    manifest["permissions"] = {"scopes": ["read"], "external": {"images": [{"address": "example.com"}]}}
    places = list(slots(manifest))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    parent[key] = value
    code = "def list_tasks(): ...\ndef add_task(): ..."
    app, problems = load_files({"manifest.yml": jsontext.dumps(manifest), "src/index.py": code})
    assert (app is None) == any("warning: " not in each and "notice: " not in each for each in problems)
