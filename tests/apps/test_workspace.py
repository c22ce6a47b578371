import asyncio
import json
from textwrap import dedent

import pytest

from toolpane.apps.model import derived_id
from toolpane.apps.workspace.loader import load as load_workspace
from toolpane.automations import AutomationError
from toolpane.problems import Report

READ = "output: {content: []}"
WRITE = "do: [emit: {event: saved}]"
NAME = "{{body.params.name}}"


@pytest.fixture
def load(tmp_path):
    def load(index, files):
        if not isinstance(index, str):
            tools = [{"name": tool} if isinstance(tool, str) else tool for tool in index]
            index = json.dumps({"config": {"value": {"mcpTools": tools, "routes": {"look": "look"}}}})
        for file, source in {"../index": index, **files}.items():
            path = tmp_path / "automations" / (file if ".y" in file else f"{file}.yml")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(dedent(source).lstrip("\n"), encoding="utf-8")
        app = load_workspace(tmp_path, "index.yml", report := Report(), default_name="folder")
        return app, [str(problem).removeprefix("automations/") for problem in report.problems]

    return load


def entry(*instructions):
    return json.dumps({"when": {"endpoint": True}, "do": instructions})


def put(name, value):
    return {"set": {"name": name, "value": value}}


def dispatch(name=NAME):
    return {"runWorkflow": {"workflow": name, "output": "output"}}


def run(handler, name=None):
    body = {"method": "tools/call", "params": {"name": name}}
    return asyncio.run(handler.program.run(handler.slug, {"body": body}, user={}, host=None)).output


def test_an_export_loads(load):
    app, problems = load(
        """
        id: a1B2c3
        slug: desk
        name: {fr: Guichet, en: Desk}
        customDomains: []
        secrets: {schema: {}}
        config:
          value:
            imageHosts: [cdn.example.com]
            mcpTools:
              - name: look
                title: Look
                description: Looks.
                inputSchema: {type: object, properties: {q: {type: string}}}
                outputSchema: {type: object}
                approval: admin
        """,
        {
            "../security": "authorizations: {}",
            "tools/any name.yaml": "\ufeffslug: look\r\noutput: seen\r\n",
            "job": "when: {endpoint: '/jobs/:id'}",
            "latest": "when: {endpoint: jobs/latest}\n" + WRITE,
            "off": "when: {endpoint: true}\ndisabled: true",
        },
    )
    assert problems == [
        "index.yml:1: notice: skipped: `security.yml`",
    ]
    assert (app.name, app.id, app.title) == ("desk", derived_id("desk"), "Desk")
    assert app.image_hosts == ("cdn.example.com",)
    assert [(each.path, each.writes) for each in app.endpoints] == [("jobs/latest", True), ("jobs/:id", False)]
    assert {handler.takes for handler in app.functions.values()} == {"variables"}
    tool = app.tools["look"]
    assert (tool.title, tool.approval[0].by, tool.output_schema) == ("Look", "admin", {"type": "object"})
    assert (tool.handler.takes, run(tool.handler)) == ("arguments", "seen")


def test_tools_go_through_the_entry(load):
    source = f"when: {{endpoint: v1/mcp}}\ndo: [{json.dumps(dispatch())}]"
    app, problems = load(["look"], {"door": source, "look": "output: seen"})
    handler = app.tools["look"].handler
    assert (problems, app.name, app.mcp_path, app.endpoints) == ([], "folder", "v1/mcp", ())
    assert (handler.slug, handler.takes, run(handler, "look")) == ("door", "request", "seen")


@pytest.mark.parametrize(
    "instructions",
    [
        [dispatch()],
        [
            put("a", "{{global.a}}{{secret.b}}"),
            {"wait": {}},
            {"run": {"module": "secrets", "function": "get"}},
            dispatch(),
        ],
        [put("tool", NAME), {"router": {"call": {"name": "{{tool}}"}}}],
        [{"conditions": {f'{NAME} == "look"': [{"look": {}}], "default": [{"save": {}}]}}],
        [{"conditions": {f'{NAME} in "look,peek"': [{"look": {}}, {"break": {}}]}}, {"save": {}}],
        [{"conditions": {f'{{{{user.id}}}} && {NAME} == "save"': [{"save": {}}], "default": [{"look": {}}]}}],
        [{"conditions": {'{{body.method}} == "initialize"': [{"save": {}}]}}, {"try": {"do": [dispatch()]}}],
        [dispatch(f'{{% {{{{config.routes[{NAME}]}}}} || "save" %}}')],
    ],
)
def test_one_writing_tool_does_not_make_the_others_write(load, instructions):
    router = json.dumps({"do": [dispatch("{{call.name}}")]})
    look = "output: {__surface: '{{made}}'}"
    app, _ = load(["look", "save"], {"mcp": entry(*instructions), "router": router, "look": look, "save": WRITE})
    assert (app.tools["look"].verb, app.tools["look"].surface) == ("GET", True)
    assert app.tools["save"].verb == "TRIGGER"


@pytest.mark.parametrize(
    "instructions",
    [
        [dispatch("{{body.params.arguments.next}}")],
        [put("body.params.name", "save"), dispatch()],
        [put("{{body.params.arguments.key}}", {"params": {"name": "save"}}), dispatch()],
        [put("t", NAME), {"conditions": {"{{headers.x}}": [put("t", "save")]}}, dispatch("{{t}}")],
        [put("t", NAME), {"repeat": {"until": 2, "do": [dispatch("{{t}}"), put("t", "save")]}}],
        [put("t", NAME), {"try": {"do": [put("t", "save"), {"look": {}}], "catch": [dispatch("{{t}}")]}}],
        [put("t", NAME), {"all": [put("t", "save"), dispatch("{{t}}")]}],
        [put("t", NAME), {"look": {"output": "t"}}, dispatch("{{t}}")],
        [{"repeat": {"until": 1, "do": [{"break": {"scope": "repeat"}}]}}, {"save": {}}],
        [{"conditions": {"rand() > 0.999": [{"save": {}}]}}],
        [put("session.count", 1), dispatch()],
        [put("output.__surface.on_action", "save")],
        [{"delete": {"name": "global.count"}}],
        [{"look": {"output": "user.last"}}],
        [{"fetch": {"url": "{{url}}"}}],
        [{"Custom Code.run": {"code": "return 1"}}],
        [{"run": {"module": "secrets", "function": "set"}}],
        [{"runWorkflow": {"workflow": "save", "wait": False}}],
        [put("t", NAME), {"wait": {"output": "t"}}, dispatch("{{t}}")],
        [{"conditions": {"{{global.open}}": [{"save": {}}]}}],
    ],
)
def test_a_tool_that_may_write_is_never_a_read(load, instructions):
    app, _ = load(["look"], {"mcp": entry(*instructions), "look": READ, "save": WRITE})
    assert app.tools["look"].verb == "TRIGGER"


def test_what_the_author_declares_wins(load):
    tools = [
        {"name": "a", "annotations": {"readOnlyHint": True}, "surface": True},
        {"name": "b", "annotations": {"readOnlyHint": False}},
        {"name": "c", "annotations": {"destructiveHint": True}},
    ]
    app, _ = load(tools, {"a": WRITE, "b": READ, "c": READ})
    assert [(each.verb, each.surface) for each in app.tools.values()] == [
        ("GET", True),
        ("TRIGGER", False),
        ("DELETE", False),
    ]


@pytest.mark.parametrize("slug", ["refund", "do_refund"])
def test_an_approval_cannot_be_gone_around(load, slug):
    routes = {f'{NAME} == "refund"': [dispatch(slug)], "default": [dispatch("{{body.params.gone}}" + slug)]}
    app, problems = load(
        [{"name": "refund", "approval": "admin"}, "other"],
        {"mcp": entry({"conditions": routes}), slug: "output: paid", "hook": entry({slug: {}})},
    )
    assert run(app.tools["refund"].handler, "refund") == "paid"
    assert any(problem.startswith("hook.yml:1: warning:") for problem in problems)
    for handler in [app.tools["other"].handler, app.endpoints[0].handler, app.functions[slug]]:
        with pytest.raises(AutomationError, match="needs an approval"):
            run(handler, "other")


def test_one_pass_reports_every_problem(load):
    _, problems = load(
        """
        config:
          value:
            mcpTools:
              - name: look
                aproval: admin
              - name: look
              - name: brokn
              - name: broken
        """,
        {
            "broken": "do: [",
            "look": """
                do:
                  - lok: {}
                  - set: {nam: a, value: 1}
                  - conditions:
                      '{{a}} ==': []
                  - set:
                    name: a
                  - break: {scope: repeet}
                  - runWorkflow: {workflow: lookk}
                output: 'Hello {{name'
                when: {schedules: ['0 9 * * *'], events: [apps.published]}
            """,
            "twin": "slug: look",
        },
    )
    assert problems[0].startswith("broken.yml:1: not valid YAML")
    assert problems[1:] == [
        "look.yml:2: no instruction or automation `lok`; did you mean `look`?",
        "look.yml:3: `set` needs `name`",
        "look.yml:3: warning: `set` ignores `nam`; did you mean `name`?",
        "look.yml:5: the expression `{{a}} ==` ends too soon",
        "look.yml:7: `name` stands beside `set`; indent it under `set`, or start a new instruction with `- `",
        "look.yml:8: `scope` must be one of automation, repeat, all; did you mean `repeat`?",
        "look.yml:9: no automation `lookk`; did you mean `look`?",
        "look.yml:10: warning: a `{{` or `{%` is never closed, so it stays as text",
        "look.yml:11: warning: `schedules` are not supported, so they start nothing",
        "look.yml:11: warning: native events are not supported, so only an `emit` sends `apps.published`",
        "twin.yml:1: the slug `look` is already that of automations/look.yml:1",
        "index.yml:5: `aproval` is not a key of a tool; did you mean `approval`?",
        "index.yml:6: the tool `look` is already declared on line 4",
        "index.yml:7: no automation `brokn` for this tool; did you mean `broken`?",
    ]


@pytest.mark.parametrize(
    "instruction",
    [
        dispatch(),
        {"conditions": {f'{NAME} == "look"': [{"look": {}}], "default": [put("output.error.code", -32601)]}},
    ],
)
def test_a_tool_that_the_entry_cannot_serve_is_an_error(load, instruction):
    _, [problem] = load(["look", "loook"], {"mcp": entry(instruction), "look": READ})
    assert "no automation `loook`" in problem
    assert problem.endswith("did you mean `look`?")
    assert "warning" not in problem


def test_flaws_of_literal_surfaces_are_named_at_their_lines(load):
    source = """
        output:
          __surface:
            wait_for_action: true
            on_action: lok
            components:
              - {id: go, component: Button, label: '{{label}}', action: go}
              - id: note
                component: Txt
              - {id: box, component: '{{kind}}'}
    """
    _, [action, component] = load(["look"], {"look": source})
    assert action == "look.yml:4: no automation `lok`; did you mean `look`?"
    assert component.startswith("look.yml:8: warning:")
    assert "Txt" in component


@pytest.mark.parametrize(
    ("tool", "automation"),
    [
        ({}, "approval: admin"),
        ({}, "when: {approval: admin}"),
        ({"annotations": {"approval": "admin"}}, READ),
        ({"inputSchema": {"approval": "admin"}}, READ),
        ({"inputSchema": {"properties": {"id": {"approval": "admin"}}}}, READ),
    ],
)
def test_a_misplaced_approval_is_an_error_that_says_where_it_goes(load, tool, automation):
    _, [problem] = load([{"name": "look", **tool}], {"look": automation})
    assert ":1: `approval` has no effect here; move it to the tool's entry in `config.value.mcpTools`" in problem


def test_an_input_may_be_called_approval(load):
    tool = {"name": "look", "inputSchema": {"properties": {"approval": {"type": "string"}}}}
    assert load([tool], {"look": READ})[1] == []


def test_an_approval_among_the_settings_is_said_to_guard_nothing(load):
    _, [problem] = load("config: {value: {approval: admin}}", {})
    assert "warning: this `approval` guards no tool" in problem


def test_a_tool_with_an_approval_is_a_read_only_if_it_says_so(load):
    tools = [
        {"name": "a", "approval": "admin"},
        {"name": "b", "approval": "admin", "annotations": {"readOnlyHint": True}},
    ]
    app, _ = load(tools, {"a": READ, "b": READ})
    assert [each.verb for each in app.tools.values()] == ["TRIGGER", "GET"]


@pytest.mark.parametrize(("condition", "warnings"), [(f"{NAME} in {{{{names}}}}", 0), ("{{user.id}}", 1)])
def test_a_list_of_names_built_at_run_time_may_be_a_tools_branch(load, condition, warnings):
    names = {"repeat": {"on": "{{config.mcpTools}}", "do": [put("names[]", "{{item.name}}")]}}
    routes = {f'{NAME} == "save"': [{"save": {}}], condition: [{"look": {}}]}
    _, problems = load(["look", "save"], {"mcp": entry(names, {"conditions": routes}), "look": READ, "save": WRITE})
    assert len(problems) == sum("no branch for the tool `look`" in each for each in problems) == warnings


def test_tests_and_caches_are_not_listed_as_skipped(load, tmp_path):
    for name in ("__pycache__", "tests", "pages"):
        (tmp_path / name).mkdir()
    assert load(["look"], {"look": READ})[1] == ["index.yml:1: notice: skipped: `pages/`"]
