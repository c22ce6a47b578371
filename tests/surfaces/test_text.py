import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.surfaces.samples import at, part, waiting
from toolpane.surfaces import as_text, title
from toolpane.surfaces.values import numerals, words

markdown = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def shown(*components, **keys):
    return {"components": list(components), **keys}


def test_a_form_is_its_fields_and_buttons():
    surface = waiting(
        part("card", "Card", title="Expense", children=["amount", "kind", "paid"]),
        part("amount", "TextField", label="Amount", type="number", min=1, required=True, value=at("/amount")),
        part("kind", "Select", label="Kind", options=[{"value": 1, "label": "Taxi"}, "Meal"], value=at("/kind")),
        part("paid", "CheckBox", label="Paid", disabled=True),
        data={"amount": 7.5, "kind": 1},
    )
    assert as_text(surface).splitlines() == [
        "**Expense**",
        "",
        "- Amount (number from 1, required): 7.5",
        "- Kind (one of: Taxi / Meal): Taxi",
        "- Paid (yes or no, disabled): no",
        "- Button: Go (action go)",
    ]


def test_display_components():
    surface = shown(
        part("tabs", "Tabs", tabs=[{"id": "one", "label": "Status", "children": ["alert", "bar"]}], children=["steps"]),
        part("alert", "Alert", variant="warning", title="Late", content="By a day"),
        part("bar", "Progress", value="3", max=4),
        part("steps", "List", variant="number", items=["Pack", {"label": "Ship"}]),
        part("chart", "Chart", data=[{"m": "May", "n": 2}], x="m", series=[{"key": "n", "label": "Sold"}]),
    )
    assert as_text(surface).split("\n\n") == [
        "Tab: Status",
        "Warning: Late: By a day",
        "Progress: 3 of 4",
        "Tab: steps",
        "1. Pack\n2. Ship",
        "**Chart (bar chart)**",
        "| m | Sold |\n| --- | --- |\n| May | 2 |",
    ]


def test_a_long_table_says_what_it_leaves_out_and_leaves_room_for_buttons():
    table = {"data": at("/rows"), "columns": [{"key": "n", "header": "No."}]}
    rows = [{"n": n} for n in range(10_000)]
    text = as_text(waiting(*(part(n, "DataTable", **table) for n in range(1_000)), data={"rows": rows}))
    assert "| 19 |\n\n(9,980 more rows are not shown.)" in text
    assert "Button: Go" in text
    assert text.endswith("more components are not shown.)")
    assert len(text) < 9_000


def test_a_password_never_shows():
    surface = waiting(
        part("echo", "Text", content=at("/login/secret"), variant="heading"),
        part("all", "Text", content=at("/login")),
        part("bound", "TextField", type="password", value=at("/login/secret")),
        part("literal", "TextField", type="password", value="hunter2"),
        part("default", "TextField", type="password", value=at("/other", default="hunter2")),
        data={"login": {"user": "admin", "secret": "hunter2"}},
    )
    assert "admin" in as_text(surface)
    assert "hunter2" not in as_text(surface) + title(surface)


markup = st.lists(st.sampled_from([*"\\`*_[]()<>|~#-+=!.&:1a \n", "&amp;", "<b>", "---", "    ", "1. "])).map("".join)


def read(tokens):
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "softbreak"}
    return "".join("".join(child.content for child in inline).split())


@given(markup)
def test_text_stays_text(text):
    tokens = markdown.parse(as_text(shown(part("t", "Text", content=text))))
    assert {token.tag for token in tokens} <= {"p", ""}
    assert read(tokens) == "".join(text.split())


@given(markup)
def test_a_cell_stays_one_cell(text):
    table = part("t", "DataTable", columns=["a", "b"], data=[{"a": text, "b": "z"}])
    assert read(markdown.parse(as_text(shown(table)))) == "ab" + "".join(text.split()) + "z"


def test_code_cannot_close_its_fence():
    [token] = markdown.parse(as_text(shown(part("t", "Text", variant="code", content="```\n# out"))))
    assert token.content == "```\n# out\n"


@pytest.mark.parametrize(
    ("surface", "expected"),
    [
        (shown(part("t", "Text", text="Body"), part("c", "Card", title="A *card*")), "A *card*"),
        (shown(part("c", "Card"), part("t", "Text", text="Two\nlines")), "Two lines"),
        (shown(part("t", "Text", text="x" * 500)), "x" * 99 + "…"),
        (waiting(text="Summary"), "Summary"),
        (shown(part("d", "Divider")), ""),
    ],
)
def test_title(surface, expected):
    assert title(surface) == expected


@given(st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans(), min_size=1))
def test_a_column_of_numbers_reads_as_each_would_alone(values):
    assert numerals(values) == list(map(words, values))


def test_a_table_of_long_rows_stops_at_its_budget():
    rows = [dict.fromkeys("abcdefgh", "x" * 190)] * 20
    text = as_text(shown(part("t", "DataTable", data=rows, columns=list("abcdefgh"))))
    assert text.count("\n| x") == 6 and text.endswith("(14 more rows are not shown.)")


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
