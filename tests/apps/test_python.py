import json
import sys
import textwrap

import pytest

from toolpane.apps.schemas import output_for_listing
from toolpane.testing import Client
from toolpane.web.forms import ToolForm

HEAD = "from toolpane import App, Context\napp = App('shop')\n"


@pytest.fixture
def python(load_files):
    def load(code, folder="shop", **files):
        return load_files({"app.py": HEAD + textwrap.dedent(code).lstrip("\n"), **files}, folder)

    return load


def test_the_schema_comes_from_hints_and_the_docstring(python):
    app, problems = python('''
        from typing import Annotated, Literal
        from pydantic import Field

        @app.tool(name="find-part", title="Find", verb="GET", approval="group:buyers")
        def find(who: Context, part: str, size: Literal["S", "L"] = "S", count: Annotated[int, Field(ge=1)] = 1):
            """Find a part.

            Args:
                part: Its name.

            Returns:
                The shelf.
            """
    ''')
    tool = app.tools["find-part"]
    assert problems == []
    assert (tool.title, tool.verb, tool.approval[0].by) == ("Find", "GET", "group:buyers")
    assert tool.description == "Find a part.\n\nReturns: The shelf."
    assert tool.input.listed == {
        "type": "object",
        "additionalProperties": False,
        "required": ["part"],
        "properties": {
            "part": {"type": "string", "description": "Its name."},
            "size": {"type": "string", "enum": ["S", "L"], "default": "S"},
            "count": {"type": "integer", "minimum": 1, "default": 1},
        },
    }


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_arguments_arrive_as_their_types(load_files, tmp_path, future):
    code = f"""
        {future}
        from dataclasses import dataclass
        from datetime import date
        from typing import TYPE_CHECKING
        from pydantic import BaseModel, Field, field_validator
        from toolpane import App, Context
        if TYPE_CHECKING:
            from toolpane.ui import Result
        app = App()

        @dataclass
        class Line:
            part: str
            count: int = 1

        class Order(BaseModel):
            lines: list[Line]
            due: date

            @field_validator("due")
            def on_a_weekday(cls, day):
                assert day.weekday() < 5, "choose a weekday"
                return day

        class Box(BaseModel):
            inside: "list[Box]" = []

        @app.tool
        async def order(order: Order, who: Context, tags: list[str] = [], note: str = Field("none")) -> "Result":
            tags.append("new")
            return [order.lines[0].count, order.due.year, who.user.email, tags, note]

        @app.tool
        def pack(box: Box, context, schema: str = "a"):
            return [type(box.inside[0].inside[0]).__name__, context.site.slug, schema]
    """
    app, _ = load_files({"app.py": code})
    assert "$ref" not in json.dumps(app.tools["order"].input.listed)
    assert "Box" in app.tools["pack"].input.listed["$defs"]
    with Client(tmp_path / "shop") as client:
        order = {"lines": [{"part": "nut"}], "due": "2030-01-01"}
        for given in (order, json.dumps(order)):
            assert client.call("order", order=given).value == [1, 2030, "member@example.com", ["new"], "none"]
        assert "choose a weekday" in client.call("order", order=order | {"due": "2030-01-05"}).text
        assert "`order.lines.0.part` is required" in client.call("order", order=order | {"lines": [{}]}).text
        assert "`who` is not an argument" in client.call("order", order=order, who="me").text
        assert client.call("pack", box={"inside": [{"inside": [{}]}]}).value == ["Box", "local", "a"]


def test_one_load_lists_the_problem_of_every_tool(python):
    app, problems = python("""
        import socket
        from typing import Annotated
        from pydantic import Field
        tool = lambda **options: app.tool(description="A tool.", **options)
        @tool(verb="get")
        def a(): ...
        @tool(approval="admins")
        def b(): ...
        @tool()
        def c(*parts): ...
        @tool()
        def d(part: "Part"): ...
        @tool()
        def e(line: socket.socket): ...
        @tool()
        def f(line: "socket.sockt"): ...
        @tool()
        def g(code: Annotated[str, Field(pattern="[")]): ...
        @tool(name="a")
        def h(): ...
        @tool(name="two words")
        def i(): ...
        @tool()
        def wait_for_answer(): ...
        @app.tool
        def j(): ...
    """)
    expected = [
        "did you mean `GET`?",
        "did you mean `admin`?",
        "named parameters",
        "name 'Part' is not defined; import it",
        "a dataclass or a pydantic model",
        "no attribute 'sockt'",
        "unclosed character class",
        "already declared at app.py:7",
        "MCP clients refuse",
        "Toolpane's own tools",
        "warning: `j` has no docstring",
    ]
    assert app is None
    for index, (problem, message) in enumerate(zip(problems, expected, strict=True)):
        assert problem.startswith(f"app.py:{7 + 2 * index}: ")
        assert message in problem


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("app = None", "app.py:1: no app here"),
        ("", "app.py:1: warning: the app has no tools"),
        ("other = App('other')", "app.py:1: warning: only `app` is served"),
        ("app = App(7)", "app.py:3: TypeError: an app's name is text"),
        ("app = App('my shop')", "app.py:1: the app's name `my shop` goes into URLs"),
        ("app = App(image_hosts='https://example.com')", "app.py:1: `https://example.com` in `image_hosts`"),
        ("@app.tool('find')\ndef find(): ...", "app.py:3: TypeError: to name a tool"),
        ("import broken", "broken.py:2: ZeroDivisionError"),
    ],
)
def test_faults_of_the_file(python, code, problem):
    assert python(code, **{"broken.py": "x = 0\n1 / x"})[1][0].startswith(problem)


def test_two_apps_keep_their_own_modules_of_one_name(python, tmp_path):
    code = """
        import prices
        import parts.bolts
        from parts import bolts

        @app.tool
        def price():
            import late
            return [prices.NAME, parts.bolts.NAME, bolts.NAME, late.NAME]
    """
    for name in ("one", "two"):
        files = {
            "prices.py": f"NAME = '{name}'",
            "parts/bolts.py": "from prices import NAME",
            "late.py": "from .prices import NAME",
        }
        python(code, name, **files)
    with Client(tmp_path / "one") as one, Client(tmp_path / "two") as two:
        assert (one.call("price").value, two.call("price").value) == (["one"] * 4, ["two"] * 4)
    assert not list(tmp_path.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("setup", "returned", "expected"),
    [
        ("from toolpane import ui", "ui.card('A')", True),
        ("from toolpane.ui import card", "card('A')", True),
        ("import toolpane.ui", "toolpane.ui.card('A')", True),
        ("", "{'content': [], '__surface': {}}", True),
        ("RESULTS = [{'__surface': {}}]", "RESULTS[0]", True),
        ("import screens.cards", "screens.cards.draw()", True),
        ("from screens.cards import draw\nDRAW = {'a': draw}", "DRAW['a']()", True),
        ("import functools, screens.cards as c\ndraw = functools.partial(c.draw)", "draw()", True),
        ("import functools, screens.cards as c\ndraw = functools.cache(c.draw)", "draw()", True),
        ("from screens.cards import Screen\nscreen = Screen()", "screen.show()", True),
        ("def draw():\n from toolpane import ui\n return ui.card('A')", "draw()", True),
        ("import screens.cards", "screens.cards.count()", False),
        ("import json\nfrom toolpane import ui", "json.dumps(run.__name__)", False),
    ],
)
def test_whether_a_tool_shows_a_surface_is_inferred(python, setup, returned, expected):
    cards = """
        from toolpane import ui
        def draw(): return ui.card('A')
        def count(): return count
        class Base:
            @staticmethod
            def show(): return draw()
        class Screen(Base): ...
    """
    app, _ = python(f"{setup}\n@app.tool\ndef run(): return {returned}", **{"screens/cards.py": cards})
    assert app.tools["run"].surface is expected


def test_on_action_never_finds_a_tool_or_the_wrong_namesake(python):
    code = """
        import functools, orders
        from os.path import join
        def save(payload): ...
        @app.tool
        def refund(): ...
        def logged(function): return functools.wraps(function)(lambda: function())
        @logged
        @app.tool(approval="admin")
        def erase(): ...
        del logged
    """
    app, _ = python(code, **{"orders.py": "def save(payload): ...\ndef ship(payload, context): ..."})
    assert app.functions.keys() == {"app.save", "orders.save", "orders.ship", "ship"}


def test_a_hint_may_be_imported_for_type_checkers_alone(python):
    code = """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from decimal import Decimal

        @app.tool(description="Price it.")
        def price(count: %s) -> Decimal: ...

        def save(payload: dict[str, Decimal]): ...
    """
    if sys.version_info < (3, 14):  # these evaluate an unquoted hint where it is written
        code = code.replace("%s) -> Decimal", "'%s') -> 'Decimal'").replace("str, Decimal", "str, 'Decimal'")
    app, problems = python(code % "int")
    assert (problems, app.tools["price"].input.listed["properties"]) == ([], {"count": {"type": "integer"}})
    assert "save" in app.functions
    assert "outside `if TYPE_CHECKING`" in python(code % "list[Decimal]", "other")[1][0]


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    part (str): Its\n        name.\n\n    count: How many.",
        "Parameters\n----------\npart : str\n    Its\n    name.\ncount\n    How many.",
        ":param part: Its\n    name.\n:type part: str\n:param int count: How many.",
    ],
)
def test_only_the_parameters_leave_a_docstring(python, section):
    rest = "Stock is counted nightly.\n\nWarning:\n    It cannot be undone.\n\nExamples:\n    >>> find('nut')"
    docstring = f"Find a part.\n\n{section}\n\n{rest}"
    tool = python(f"@app.tool\ndef find(part: str, count: int):\n {docstring!r}")[0].tools["find"]
    assert tool.description == f"Find a part.\n\n{rest}"
    described = [each["description"].split() for each in tool.input.listed["properties"].values()]
    assert described == [["Its", "name."], ["How", "many."]]


def test_each_parameter_is_listed_under_its_own_title_and_description(python):
    app, problems = python('''
        import enum, dataclasses, msgspec
        from typing import Annotated
        from pydantic import BaseModel, Field, PositiveInt

        class Account(enum.Enum):
            """One of ours."""
            CASH = "cash"

        class Row(BaseModel):
            count: Annotated[int, "In a model"]

        @dataclasses.dataclass
        class Line:
            count: Annotated[int, "In a dataclass"]

        @app.tool
        def transfer(
            source: Account,
            target: Annotated[Account, "Where to"],
            fee_payer: Annotated[Account, "Who pays"] | None,
            spare: Annotated[Account, Field(title="Reserve")],
            times: Annotated[PositiveInt, "How many"],
            row: Row,
            line: Line,
        ):
            """Move money.

            Args:
                source: Where from
            """
    ''')
    listed = app.tools["transfer"].input.listed["properties"]
    assert problems == []
    assert [(each["title"], each["description"]) for each in list(listed.values())[:4]] == [
        ("Source", "Where from"),
        ("Target", "Where to"),
        ("Fee Payer", "Who pays"),
        ("Reserve", "One of ours."),
    ]
    assert "Account" not in json.dumps(listed)
    assert listed["times"] == {"type": "integer", "minimum": 1, "description": "How many"}
    notes = [listed[name]["properties"]["count"]["description"] for name in ("row", "line")]
    assert notes == ["In a model", "In a dataclass"]


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("def run(größe: int): ...", "warning: model providers refuse a tool with an argument named `größe`"),
        ("def run(top: int = Field(alias='$top')): ...", "argument named `$top`"),
        ("def run(user=Depends()): ...", "`user` has a `Depends`"),
        ("def run(user: Annotated[str, Depends()]): ...", "`user` has a `Depends`"),
        ("def run(ctx: mcpserver.Context): ...", "`ctx` is another framework's `Context`"),
        ("def run(): yield 1", "`run` is a generator"),
        ("async def run(): yield 1", "`run` is a generator"),
        ("def run(): return ui.confirmation('A', on_acton='a')", "no argument `on_acton`; did you mean `on_action`?"),
        ("def run(): return ui.show(ui.Button('A', acton='a'))", "`ui.Button` has no argument `acton`"),
        ("def run(): return {'components': [], 'anwsered_by': 'admin'}", "did you mean `answered_by`?"),
    ],
)
def test_a_tool_that_could_not_work_is_named_at_load(python, code, problem):
    head = "from typing import Annotated\nfrom pydantic import Field\nfrom toolpane import ui\nclass Depends: ...\n"
    [found] = python(f"from mcp.server import mcpserver\n{head}@app.tool(description='Run.')\n{code}")[1]
    assert problem in found


@pytest.mark.parametrize(
    ("hint", "keys"),
    [
        ("Order", ["id"]),
        ("'Line'", ["count"]),
        ("Point", ["x"]),
        ("list[Order]", ["result"]),
        ("Order | None", None),
        ("dict", None),
        ("str", None),
        ("CallToolResult", None),
        ("list[TextContent]", None),
    ],
)
def test_a_return_type_with_fields_gives_an_output_schema(python, hint, keys):
    app, _ = python(f"""
        import dataclasses, msgspec
        from mcp.types import CallToolResult, TextContent
        from pydantic import BaseModel, Field
        class Order(BaseModel):
            number: int = Field(serialization_alias="id")
        @dataclasses.dataclass
        class Line:
            count: int
        class Point(msgspec.Struct):
            x: int
        @app.tool
        def run() -> {hint}: ...
    """)
    schema = app.tools["run"].output_schema
    assert (schema and list(output_for_listing(schema)["properties"])) == keys


def test_a_docstring_may_start_with_its_parameters(python):
    app, _ = python("@app.tool\ndef find(part: str):\n 'Args:\\n     part: Its name.'")
    assert app.tools["find"].input.listed["properties"]["part"]["description"] == "Its name."


def test_a_tools_form_tells_two_choices_apart_and_sends_a_cleared_default_as_null(python):
    app, _ = python("""
        import enum
        Account = enum.Enum("Account", {"CASH": "cash"})
        @app.tool
        def move(source: Account, target: Account | None = None, days: int | None = 30): ...
    """)
    form = ToolForm(app.tools["move"].input.listed)
    assert [each["label"] for each in form.surface()["components"] if "value" in each] == ["Source", "Target", "Days"]
    assert form.arguments({"source": "cash", "target": None, "days": None}) == {"source": "cash", "days": None}
