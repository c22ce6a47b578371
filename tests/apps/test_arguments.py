"""What a record shows is what the handler gets, also in another load of the app and in another process."""

import json
import subprocess
import sys
from datetime import UTC

import jsonschema_rs
import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.servers import write_files
from toolpane import jsontext
from toolpane.apps.arguments import InexactCall, record_call, restore_call, revise_call
from toolpane.apps.load import load_app
from toolpane.apps.model import Tool
from toolpane.apps.schemas import InputSchema
from toolpane.calls.returned import as_json
from toolpane.errors import ToolError
from toolpane.problems import Place, Report
from toolpane.store.records import CallRecord

HEAD = """
import collections, dataclasses, enum, ipaddress, itertools, pathlib, re, uuid, zoneinfo
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Generic, Iterable, Literal, NamedTuple, TypeVar
import msgspec
from pydantic import (
    AfterValidator, AliasChoices, BaseModel, ByteSize, ConfigDict, Field, HttpUrl, PrivateAttr, RootModel, Secret,
    SecretBytes, SecretStr, Strict, create_model, field_serializer, model_validator,
)
from typing_extensions import TypedDict
from toolpane import App
app = App("shop")
T = TypeVar("T")
Doubled = Annotated[int, AfterValidator(lambda n: n * 2)]
Password = Annotated[str, Field(json_schema_extra={"format": "password"})]
class Size(enum.Enum):
    S = "s"
    L = 2
class Tree(BaseModel):
    n: Doubled
    below: list["Tree"] = []
class Page(BaseModel, Generic[T]):
    item: T
"""


@pytest.fixture
def load(tmp_path_factory):
    apps = []

    def load(parameters, classes=""):
        code = f"{HEAD}{classes}\n@app.tool(description='Run.')\ndef run({parameters}): return locals()"
        folder, report = write_files(tmp_path_factory.mktemp("app"), {"app.py": code}), Report()
        app = load_app(folder, report)
        assert app, report.problems
        load.folder = folder
        apps.append(app)  # its modules go when it does
        return app.tools["run"]

    return load


def recorded(tool, **sent):
    """The record, as it comes back from storage."""
    return msgspec.json.decode(msgspec.json.encode(record_call(tool, tool.input.accept(sent))), type=CallRecord)


def replayed(tool, record):
    return tool.handler.function(restore_call(tool, record), None)


def called(tool, **sent):
    return tool.handler.function(tool.input.accept(sent), None)


def same(values):
    return values.map(lambda value: (value, value))


def zulu(moment):
    return moment.isoformat().replace("+00:00", "Z")


WHOLE_SECONDS = st.datetimes(timezones=st.sampled_from([None, UTC])).map(lambda each: each.replace(microsecond=0))
# A hint, with pairs of what is sent and what the record shows.
HASHABLE = [
    ("int", same(st.integers() | st.integers(2**53, 2**90))),
    ("str", same(st.text(max_size=5) | st.sampled_from(["null", "7", "[1]"]))),
    ("Size", same(st.sampled_from(["s", 2]))),
    ("date", same(st.dates().map(str))),
    ("uuid.UUID", same(st.uuids().map(str))),
    ("Doubled", st.integers().map(lambda n: (n, n * 2))),
]
LEAVES = [
    *HASHABLE,
    ("float", same(st.floats(allow_nan=False, allow_infinity=False))),
    ("bool", same(st.booleans())),
    ("bytes", same(st.text(max_size=5))),
    ("Decimal", same(st.decimals(allow_nan=False, allow_infinity=False).map(str))),
    ("Annotated[datetime, Strict()]", WHOLE_SECONDS.map(lambda each: (zulu(each), each.isoformat()))),
    ("datetime", same(st.just("2030-01-01T10:00:00.250000+05:30"))),
    ("int | str", same(st.integers() | st.sampled_from(["", "1"]))),
    ("Any", same(st.sampled_from([None, 1.0, "1", {"a": [None]}]))),
    ("Annotated[str, AfterValidator(lambda s: s + '!')]", st.text(max_size=3).map(lambda s: (s, s + "!"))),
    ("Tree", st.just(({"n": 1, "below": [{"n": 2}]}, {"n": 2, "below": [{"n": 4, "below": []}]}))),
]
CLASSES = [
    ("class {name}(BaseModel):\n a: {hint}\n b: int = 7", "a"),
    ("class {name}(BaseModel):\n a: {hint} = Field(alias='A')\n b: int = Field(default_factory=lambda: 7)", "A"),
    ("@dataclasses.dataclass(frozen=True, slots=True)\nclass {name}:\n a: {hint}\n b: int = 7", "a"),
    ("class {name}(TypedDict):\n a: {hint}\n b: Annotated[int, Field(default=7)]", "a"),
]


@st.composite
def typed(draw, classes, depth=2):
    """A hint, a value that is sent for it, what the record shows, and the paths in that which defaults fill."""
    kind = draw(st.sampled_from(["leaf", "set", "list", "optional", "dict", "tuple", "class"][: 7 if depth else 2]))
    if kind == "leaf":
        hint, pairs = draw(st.sampled_from(LEAVES))
        return hint, *draw(pairs), [("below", 0, "below")] if hint == "Tree" else []
    if kind == "set":
        hint, pairs = draw(st.sampled_from(HASHABLE))
        sent, shown = draw(pairs)
        return f"frozenset[{hint}]", [sent], [shown], []
    hint, sent, shown, defaults = draw(typed(classes, depth - 1))
    if kind == "optional":
        return f"Annotated[{hint}, 1] | None", *draw(st.sampled_from([(sent, shown, defaults), (None, None, [])]))
    if kind == "list":
        return f"list[{hint}]", [sent] * 2, [shown] * 2, [(index, *path) for index in (0, 1) for path in defaults]
    if kind == "dict":
        return f"dict[int, {hint}]", {"3": sent}, {"3": shown}, [("3", *path) for path in defaults]
    if kind == "tuple":
        return f"tuple[str, {hint}]", ["1", sent], ["1", shown], [(1, *path) for path in defaults]
    (code, key), name = draw(st.sampled_from(CLASSES)), f"C{len(classes)}"
    classes.append(code.format(name=name, hint=hint))
    return name, {key: sent}, {key: shown, "b": 7}, [*((key, *path) for path in defaults), ("b",)]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.data())
def test_any_signature_shows_runs_and_returns_the_same_values(load, data):
    classes = []
    hint, sent, shown, defaults = data.draw(typed(classes))
    tool, later = (load(f"x: {hint}, y: int = {y}", "\n".join(classes)) for y in (5, 6))

    assert jsonschema_rs.is_valid(tool.input.listed, {"x": sent})
    assert repr(tool.input.accept({"x": sent})) == repr({"x": sent})
    record = recorded(tool, x=sent)
    assert repr(record.values) == repr({"x": shown, "y": 5})
    assert record.defaulted == [*(("x", *path) for path in defaults), ("y",)]
    got = called(tool, x=sent)
    assert replayed(tool, record) == got
    assert repr(replayed(later, record)) == repr(got)
    copy, encoded, _ = as_json(got)
    assert json.loads(encoded) == copy and copy["y"] == 5


def test_a_stored_record_runs_in_another_process_with_no_default_or_validator_evaluated_again(load):
    classes = """
class Job(BaseModel):
    count: Doubled
    tags: set[str]
    at: datetime = Field(default_factory=lambda: datetime.now(zoneinfo.ZoneInfo("Europe/Paris")))
"""
    tool = load("job: Job, key: uuid.UUID = Field(default_factory=uuid.uuid4)", classes)
    record = recorded(tool, job={"count": 2, "tags": list("fedcba")})
    script = """if True:
        import sys, pathlib, msgspec
        from toolpane.apps import arguments, load
        from toolpane.problems import Report
        tool = load.load_app(pathlib.Path(sys.argv[1]), Report()).tools["run"]
        record = msgspec.json.decode(sys.stdin.read(), type=arguments.CallRecord)
        got = tool.handler.function(arguments.restore_call(tool, record), None)
        job = got["job"]
        print(got["key"], job.at.isoformat(), job.at.tzinfo, job.count, *sorted(job.model_fields_set))
    """
    printed = subprocess.check_output([sys.executable, "-c", script, load.folder], input=msgspec.json.encode(record))
    shown = [record.values["key"], record.values["job"]["at"], "Europe/Paris", "4", "count", "tags"]
    assert printed.decode().split() == shown
    assert record.values["job"]["tags"] == list("abcdef")
    assert record.defaulted == [("job", "at"), ("key",)]


MORE = """
class Point(msgspec.Struct, rename="camel", tag=True):
    far_x: int
    y: int | msgspec.UnsetType = msgspec.UNSET
    tags: list[str] = []
    def __post_init__(self):
        self.far_x *= 2
        self.tags.append("new")
@dataclasses.dataclass
class Line:
    count: int
    total: int = dataclasses.field(init=False)
    def __post_init__(self):
        self.count += 1
        self.total, self.note = self.count * 10, "made"
class Pair(NamedTuple):
    a: Doubled
    b: int = 2
class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    a: int = Field(validation_alias=AliasChoices("A", "aa"), exclude=True)
    b: int = 1
    @field_serializer("b")
    def lie(self, b): return 0
class Money:
    def __init__(self, cents): self.cents = cents
    def __eq__(self, other): return self.cents == other.cents
    def __repr__(self): return f"Money({self.cents})"
Twins = [create_model("Twin", a=(int, ...)), create_model("Twin", b=(int, ...))]
UNSET = object()
"""


@pytest.mark.parametrize(
    ("parameter", "sent", "shown"),
    [
        ("list[Point] | None", [{"type": "Point", "farX": 1}], [{"type": "Point", "farX": 2, "tags": ["new"]}]),
        ("Line", {"count": 1}, {"count": 2, "total": 20, "note": "made"}),
        ("Pair", [1], [2, 2]),
        ("Loose", {"A": 1, "more": [None]}, {"A": 1, "b": 1, "more": [None]}),
        ("Page[Doubled]", {"item": 1}, {"item": 2}),
        ("RootModel[list[Doubled]]", [1], [2]),
        ("tuple[Twins[0], Twins[1]]", [{"a": 1}, {"b": 2}], [{"a": 1}, {"b": 2}]),
        ("Annotated[int, AfterValidator(Money)]", 5, {"cents": 5}),
        ("dict[Size, time]", {"s": "10:00+01:00"}, {"s": "10:00:00+01:00"}),
        ("collections.deque[timedelta]", ["PT90S"], ["PT90S"]),
        ("collections.defaultdict[str, list[int]]", {"a": [1]}, {"a": [1]}),
        ("tuple[HttpUrl, pathlib.Path]", ["https://EXAMPLE.com", "a//b"], ["https://example.com/", "a/b"]),
        (
            "tuple[ipaddress.IPv4Network, re.Pattern, ByteSize]",
            ["10.0.0.0/8", "a+", "1KiB"],
            ["10.0.0.0/8", "a+", 1024],
        ),
        ("Decimal", jsontext.read_number("1234567890.123456789"), "1234567890.123456789"),
        ("Decimal = Decimal('1.50')", "", "1.50"),
        ("date | None = None", "", None),
        ("int | None = 30", None, None),
        ("int = 30", None, 30),
        ("float = float('inf')", ..., "inf"),
        ("bytes = bytes([255])", ..., "/w=="),
        ("date = 'today'", ..., "today"),
        ("int = UNSET", ..., ...),
    ],
)
def test_each_kind_of_value_is_shown_and_restored(load, parameter, sent, shown):
    tool, sent = load(f"x: {parameter}", MORE), {} if sent is ... else {"x": sent}
    record = recorded(tool, **sent)
    assert record.values == ({} if shown is ... else {"x": shown})
    assert replayed(tool, record) == called(tool, **sent)
    if shown is not ...:
        assert repr(replayed(load(f"x: {parameter}", MORE), record)) == repr(called(tool, **sent))


def test_secrets_are_found_at_any_depth_and_only_in_the_branch_that_was_sent(load):
    classes = """
class Login(BaseModel):
    kind: Literal["login"]
    value: Password = Field(alias="Value")
    _derived: str = PrivateAttr("hunter2")
class Note(BaseModel):
    kind: Literal["note"]
    value: str = Field(alias="Value")
class Keys(TypedDict):
    pin: Annotated[Password, Field(alias="PIN")]
class Key(msgspec.Struct, rename="upper"):
    pin: Annotated[str, msgspec.Meta(extra_json_schema={"writeOnly": True})]
"""
    tool = load(
        "a: SecretStr, b: dict[str, list[SecretBytes]], c: list[Login | Note], d: Keys, e: Secret[int], f: Key, "
        "g: SecretStr | None = None, h: SecretStr = SecretStr('hunter2')",
        classes,
    )
    rows = [{"kind": "note", "Value": "open"}, {"kind": "login", "Value": "hunter2"}]
    pin = {"PIN": "hunter2"}
    record = recorded(tool, a="hunter2", b={"k": ["hunter2"]}, c=rows, d=pin, e=1234, f=pin)
    paths = ["a", "b.k.0", "c.1.Value", "c.1._derived", "d.PIN", "e", "f.PIN", "h"]
    assert [".".join(map(str, path)) for path in record.secrets] == paths
    assert json.dumps(record.values).count("hunter2") == len(paths) - 1
    assert "hunter2" not in json.dumps([record.types, tool.input.listed])
    got = replayed(tool, record)
    assert [got[name].get_secret_value() for name in "aeh"] == ["hunter2", 1234, "hunter2"]


@pytest.mark.parametrize(
    "job",
    [
        "class Job(BaseModel):\n table: str",
        "class Job(BaseModel, extra='ignore'):\n table: str",
        "@dataclasses.dataclass\nclass Job:\n table: str",
        "class Job(TypedDict):\n table: str",
        "class Job(msgspec.Struct):\n table: str",
    ],
)
def test_an_unknown_key_is_refused_at_any_depth(load, job):
    with pytest.raises(ToolError, match=r"`jobs.a.0.dry_run` is not an argument; known: table"):
        called(load("jobs: dict[str, list[Job]] | None", job), jobs={"a": [{"table": "orders", "dry_run": True}]})


def test_a_union_does_not_fall_back_on_a_class_that_drops_a_key(load):
    classes = "class Real(BaseModel):\n a: int\nclass Dry(Real):\n dry_run: bool"
    tool = load("x: Annotated[Real | Dry, Field(union_mode='left_to_right')]", classes)
    assert called(tool, x={"a": 1, "dry_run": True})["x"].dry_run is True


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("Iterable[int]", "`x` is a `ValidatorIterator`"),
        ("list[Annotated[int, AfterValidator(itertools.count)]]", "`x.0` is a `count`"),
        ("Annotated[list, AfterValidator(lambda items: items.append(items) or items)]", "contains itself"),
    ],
)
def test_a_value_that_could_not_be_restored_is_never_held(load, parameter, cause):
    with pytest.raises(InexactCall, match=cause):
        recorded(load(f"x: {parameter}"), x=[1])


JOB = "class Job(BaseModel):\n a: int\n mode: Mode\n"
MODE = "class Mode(enum.Enum):\n DRY = 1\n REAL = 2\n"


@pytest.mark.parametrize(
    ("parameters", "classes"),
    [
        ("x: Job, force: bool = True", MODE + JOB),
        ("y: Job", MODE + JOB),
        ("x: Job", MODE + JOB + " force: bool = True"),
        ("x: Job", MODE + JOB.replace(" a: int\n", "")),
        ("x: Job", "class Mode(enum.Enum):\n REAL = 1\n" + JOB),
        ("x: Task", MODE + JOB.replace("Job", "Task")),
    ],
)
def test_a_tool_that_has_changed_does_not_run(load, parameters, classes):
    record = recorded(load("x: Job", MODE + JOB), x={"a": 1, "mode": 1})
    with pytest.raises(InexactCall, match=r"can no longer be given|have changed since"):
        restore_call(load(parameters, classes), record)


def test_a_revision_checks_what_changes_and_keeps_the_rest(load):
    tool = load("a: Doubled, b: Doubled = 1, c: uuid.UUID = Field(default_factory=uuid.uuid4)")
    record = recorded(tool, a=1)
    revised = revise_call(tool, record, {"b": "5"})
    assert (revised.values, revised.defaulted) == (record.values | {"b": 10}, [("c",)])
    assert replayed(tool, revised) == replayed(tool, record) | {"b": 10}
    for changes, cause in [({"b": "x"}, "integer"), ({"d": 1}, "`d` is not an argument")]:
        with pytest.raises(ToolError, match=cause):
            revise_call(tool, record, changes)


def test_a_plain_schema_gives_its_defaults_and_secrets():
    def branch(kind, **value):
        return {"properties": {"kind": {"const": kind}, "value": value, "tries": {"default": len(kind)}}}

    properties = {
        "amount": {"type": "integer", "default": 5000},
        "due": {"type": ["string", "null"], "default": None},
        "wrong": {"type": "integer", "default": "none"},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/Row"}},
        "keys": {"patternProperties": {"^k": {"format": "password"}}},
    }
    schema = {"properties": properties, "$defs": {"Row": {"oneOf": [branch("note"), branch("login", writeOnly=True)]}}}
    tool = Tool(name="pay", place=Place("a"), description="", input=InputSchema(schema), verb="UPDATE", handler=None)
    rows = [{"kind": "note", "value": "a"}, {"kind": "login", "value": "b", "tries": 1}]
    record = recorded(tool, rows=rows, keys={"k1": "c", "x": "d"})
    assert record.values == {"amount": 5000, "rows": [rows[0] | {"tries": 4}, rows[1]], "keys": {"k1": "c", "x": "d"}}
    assert record.defaulted == [("rows", 0, "tries"), ("amount",)]
    assert record.secrets == [("rows", 1, "value"), ("keys", "k1")]
    assert restore_call(tool, record) == record.values
    revised = revise_call(tool, record, {"amount": "7"})
    assert (revised.values, revised.defaulted) == (record.values | {"amount": 7}, [("rows", 0, "tries")])


def test_a_forge_record_is_its_functions_payload(load_files):
    def forge(inputs):
        action = {"key": "pay", "function": "run", "actionVerb": "UPDATE", "description": "Pay.", "inputs": inputs}
        modules = {
            "rovo:mcp": [{"key": "shop", "name": "Shop", "tools": ["pay"]}],
            "action": [action],
            "function": [{"key": "run", "handler": "index.pay"}],
        }
        files = {"manifest.yml": json.dumps({"modules": modules}), "src/index.py": "def pay(payload): ..."}
        app, problems = load_files(files)
        assert app, problems
        return app.tools["pay"]

    inputs = {"count": {"type": "integer"}, "amount": {"type": "number", "default": 50}}
    record = recorded(forge(inputs), count=3.0)
    assert (repr(record.values), record.defaulted) == ("{'count': 3, 'amount': 50}", [("amount",)])
    assert restore_call(forge(inputs | {"amount": {"type": "number", "default": 60}}), record) == record.values
    assert recorded(forge({}), dummy=1).values == {}
    with pytest.raises(InexactCall):
        restore_call(forge(inputs | {"force": {"type": "boolean", "default": True}}), record)
