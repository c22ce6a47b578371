import textwrap

import pytest

from toolpane.apps.model import derived_id
from toolpane.testing import Client

MANIFEST = """\
modules:
  rovo:mcp:
    - key: shop
      name: Shop
      tools: [find]
  action:
    - key: find
      function: run
      actionVerb: GET
      description: Find a part.
      inputs:
        part: {type: string, required: true}
  function:
    - key: run
      handler: index.run
"""
ECHO = "def run(payload, context):\n    return payload\n"
PART = "part: {type: string, required: true}"
VERB = "actionVerb: GET"


@pytest.fixture
def forge(load_files):
    def load(changes=None, more="", code=ECHO, files=None):
        manifest = MANIFEST
        for old, new in (changes or {}).items():
            assert old in manifest
            manifest = manifest.replace(old, new)
        return load_files({"manifest.yml": manifest + more, "src/index.py": code, **(files or {})})

    return load


def test_a_minimal_manifest_needs_no_app_and_no_action_name(forge):
    app, problems = forge()
    assert problems == []
    assert (app.name, app.title, app.id) == ("shop", "Shop", derived_id("shop"))
    assert app.tools["find"].input.listed == {
        "type": "object",
        "properties": {"part": {"type": "string"}},
        "required": ["part"],
        "additionalProperties": False,
    }


def test_one_load_lists_every_problem_with_its_line_and_fix(forge):
    changes = {"[find]": "[fnd]", "GET": "GOT", "type: string": "type: strng", "index.run": "index.rn"}
    app, problems = forge(changes)
    assert app is None
    assert problems == [
        "manifest.yml:5: no action `fnd`; did you mean `find`?",
        "manifest.yml:9: `GOT` is not an `actionVerb`; did you mean `GET`?",
        "manifest.yml:12: `strng` is not an input type; did you mean `string`?",
        "manifest.yml:15: `src/index.py` has no function `rn`; did you mean `run`?",
    ]


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("key: shop", "key: my shop", 3, "only letters, digits"),
        ("key: shop", "key: find", 7, "already used on line 3"),
        ("  action:", "    - {key: more, name: More, tools: []}\n  action:", 6, "at most one `rovo:mcp`"),
        ("function: run", "function: run\n      endpoint: api", 9, "never both"),
        ("function: run", "endpoint: api", 8, "no endpoint `api`"),
        ("function: run", "function: runn", 8, "did you mean `run`?"),
        ("actionVerb", "actionverb", 7, "is `actionverb` a typo?"),
        ("index.run", "idex.run", 15, "did you mean `src/index.py`?"),
        ("index.run", "run", 15, "write `index.name`"),
        ("index.run", "../index.run", 15, "is not a handler"),
        ("part:", "context:", 12, "set by the server"),
        ("[find]", "find", 5, "must be a list"),
        (VERB, f"{VERB}\n      approval: true", 10, "must be `caller`, `admin` or `group:NAME`"),
        (VERB, f"{VERB}\n      approval:", 10, "must be `caller`, `admin` or `group:NAME`"),
        (VERB, f"{VERB}\n      aproval: admin", 10, "did you mean `approval`?"),
        (VERB, f"{VERB}\n      needsApproval: admin", 10, "did you mean `approval`?"),
        ("index.run", "index.run\n      approval: admin", 16, "move it to each action that needs it"),
        ("name: Shop", "name: Shop\n      approval: admin", 5, "move it to each action that needs it"),
        ("modules:", "approval: admin\nmodules:", 1, "move it to each action that needs it"),
        (PART, "part: {type: string, approval: admin}", 12, "move it to the action, beside its `actionVerb`"),
        ("[find]", "[{action: find, approval: admin}]", 5, "move it to the action `find`"),
        ("required: true", "required: yes", 12, "`true` or `false`"),
        ("required: true", "default: 5", 12, "put it in quotes"),
        ("required: true", "enum: [a, 2]", 12, "put it in quotes"),
        ("required: true", "enum: [a], default: b", 12, "not in the `enum`"),
        ("required: true", "pattern: '['", 11, "not valid"),
    ],
)
def test_errors(forge, old, new, line, message):
    app, problems = forge({old: new})
    assert app is None
    assert any(each.startswith(f"manifest.yml:{line}: ") and message in each for each in problems), problems


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"name: Shop": "name: " + "x" * 31}, "at most 30"),
        ({"Find a part.": "x" * 256}, "at most 255"),
        ({"[find]": f"[{'find, ' * 51}]"}, "at most 50"),
        ({PART: "\n        ".join(f"p{n}: {{type: number}}" for n in range(11))}, "at most 10"),
        ({": run\n": f": {'r' * 24}\n"}, "at most 23"),
        ({"type: string": "type: array"}, "does not accept `array`"),
        ({"required": "requierd"}, "did you mean `required`?"),
        ({"inputs:": "input:"}, "did you mean `inputs`?"),
        ({"modules:": "app: {id: shop}\nmodules:"}, "does not end in a UUID"),
    ],
)
def test_warnings_leave_the_app_serving(forge, changes, message):
    app, [problem] = forge(changes)
    assert "find" in app.tools
    assert "warning: " in problem
    assert message in problem


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("x = 1\ndef run(:\n", "src/index.py:2: SyntaxError"),
        ("import os\nimport nowhere_at_all\n", "src/index.py:2: ModuleNotFoundError"),
        ("raise SystemExit(3)\n", "src/index.py:1: SystemExit"),
        ("def run(a, b, c): ...\n", "manifest.yml:15: `run` in `src/index.py` must take `(payload, context)`"),
        ("run = dict\n", "manifest.yml:15: `run` in `src/index.py` must take"),
    ],
)
def test_faults_in_the_code(forge, code, problem):
    assert forge(code=code)[1][0].startswith(problem)


def test_other_modules_and_their_functions_are_skipped_with_one_notice(forge):
    more = """\
        - {key: resolver, handler: panel.handler}
      jira:issuePanel:
        - {key: panel, resolver: {function: resolver}}
      trigger:
        - {key: changed, function: run}
    """
    app, [notice] = forge(more=textwrap.indent(textwrap.dedent(more), "  "), files={"src/panel.js": ""})
    assert "find" in app.tools
    assert "notice: skipped modules that Toolpane does not serve: `jira:issuePanel`, `trigger`" in notice


def test_a_key_that_a_skipped_module_repeats_is_a_warning(forge):
    app, problems = forge(more="  trigger:\n    - key: find\n")
    assert app
    assert problems[1].startswith("manifest.yml:17: warning: this key is also used on line 7")


def test_an_action_that_is_not_listed_is_no_tool(forge):
    assert forge({"[find]": "[]"})[0].targets == {}


def test_without_an_mcp_module_the_app_takes_its_folders_name(load_files):
    app, [warning] = load_files({"manifest.yaml": "modules: {action: []}"}, "My agent")
    assert (app.name, app.tools) == ("My-agent", {})
    assert "no `rovo:mcp`" in warning


@pytest.mark.parametrize("scopes", ["[read:jira-work]", "{'read:jira-work': {allowImpersonation: true}}"])
def test_id_and_permissions(forge, scopes):
    more = f"""
        app:
          id: ari:cloud:ecosystem::app/0B5C1E7A-3F4D-4C2B-9A61-7D2E8F90AB13
          compatibility: {{jira: {{required: true}}}}
        remotes: [{{key: api, baseUrl: 'https://example.net'}}]
        permissions:
          scopes: {scopes}
          external:
            fetch: {{backend: [example.com, {{address: '*.example.org'}}, {{remote: api}}]}}
            images: ['https://Pics.example.com/a', {{address: '*.example.org'}}, '*']
    """
    app, problems = forge(more=textwrap.dedent(more))
    assert problems == []
    assert app.id == "0b5c1e7a-3f4d-4c2b-9a61-7d2e8f90ab13"
    assert (app.scopes, app.image_hosts) == (("read:jira-work",), ("pics.example.com", "*.example.org"))


def test_only_declared_variables_are_replaced(forge, monkeypatch):
    monkeypatch.setenv("SHOP_A", "set")
    monkeypatch.setenv("SHOP_C", "private")
    more = "environment:\n  variables: [SHOP_A, {key: SHOP_B, default: plain}, SHOP_D]\n"
    app, [warning] = forge({"Find a part.": "${SHOP_A} ${SHOP_B} ${SHOP_C}"}, more)
    assert app.tools["find"].description == "set plain ${SHOP_C}"
    assert "`SHOP_D` has no value" in warning


def test_the_payload_has_defaults_and_a_context_that_no_caller_sets(forge, tmp_path):
    inputs = f"{PART}\n        count: {{type: integer, default: 1}}"
    bare = "    - {key: bare, function: run, actionVerb: GET, description: Bare.}\n  function:\n"
    forge({PART: inputs, "  function:\n": bare, "[find]": "[find, {action: bare}]"})
    with Client(tmp_path / "shop") as client:
        context = {"cloudId": "local", "moduleKey": "find"}
        assert client.call("find", part="nut").value == {"part": "nut", "count": 1, "context": context}
        assert '"count":2,' in client.call("find", part="nut", count=2.0).text
        assert client.call("find", part="nut", context={"cloudId": "other"}).is_error
        assert client.call("bare", context={"cloudId": "other"}).value["context"]["cloudId"] == "local"


@pytest.mark.parametrize("head", ["def run()", "def run(payload)", "async def run(payload, context)"])
def test_a_handler_in_a_subfolder_may_take_fewer_parameters(forge, tmp_path, head):
    forge({"index.run": "parts/my-main.run"}, files={"src/parts/my-main.py": f"{head}: return 'ran'"})
    with Client(tmp_path / "shop") as client:
        assert client.call("find", part="nut").text == "ran"


def test_on_action_may_name_any_function_but_one_behind_an_approval(forge):
    code = ECHO + "def save(payload, context): ...\n"
    assert {"run", "save"} <= forge(code=code)[0].functions.keys()
    assert forge({VERB: f"{VERB}\n      approval: admin"}, code=code)[0].functions.keys() == {"save", "index.save"}


def test_a_surface_is_inferred_or_declared(forge):
    assert not forge()[0].tools["find"].surface
    assert forge(code="def run(): return {'__surface': {}}")[0].tools["find"].surface
    assert forge({VERB: f"{VERB}\n      surface: true"})[0].tools["find"].surface


@pytest.mark.parametrize(("entry", "missing"), [("{key: prompts}", "path"), ("{path: prompts}", "key")])
def test_a_resource_needs_its_key_and_path(forge, entry, missing):
    _, [problem] = forge(more=f"resources:\n  - {entry}\n")
    assert f"`{missing}` is missing" in problem
