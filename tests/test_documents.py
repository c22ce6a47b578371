import io
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from toolpane.documents import MAX_BYTES, read_mapping
from toolpane.problems import Report

SAMPLE = "name: Café\nnotes: |\n  one\n  two\nparts:\n  - nut\n  - {size: 4}\n"
TEXT = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp", "Cn"], exclude_characters="\xa0"), max_size=8)
WORDS = TEXT | st.sampled_from(["on", "No", "12:30", "2026-04-15", "1_000", "null", "7", "<<", "a\nb"])
DOCUMENTS = st.dictionaries(
    WORDS,
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | WORDS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
        max_leaves=6,
    ),
    max_size=3,
)
PIECES = [
    *"ab1:-?,[]{}\"'#|>!&*%@ \t\n\r\0\\é",
    *("a: ", "\n  ", "- ", "&x ", "*x", "<<: ", "---\n", "!!int ", "!!map ", "!!set ", "\\ud83d", "%YAML 1.1\n"),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")

    def read(content):
        (folder / "a.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
        report = Report()
        return read_mapping(folder, "a.yml", report), list(map(str, report.problems))

    return read


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", f"utf-{n}") for n in ("8", "16le", "16be"))]
)
def test_a_file_reads_the_same_however_it_was_saved(read, mark, encoding, ending):
    document, problems = read((mark + SAMPLE.replace("\n", ending)).encode(encoding))
    assert (document, problems) == ({"name": "Café", "notes": "one\ntwo\n", "parts": ["nut", {"size": 4}]}, [])
    assert (document.at("parts").line, document["parts"].at(1).line) == (5, 7)


@pytest.mark.parametrize("head", ["", "%YAML 1.1\n---\n"])
@pytest.mark.parametrize("word", ["on", "No", "y", "12:30", "2026-04-15", "2026-04-15T10:00:00Z", "1_000", ".inf", "="])
def test_what_older_yaml_would_change_stays_text(read, head, word):
    assert read(f"{head}{word}: {word}") == ({word: word}, [])


def test_scalars_aliases_and_merges(read):
    document, _ = read("a: &a {x: [~, True, 010, 0x1F, 1e3], y: 1}\nb: {y: 2, <<: *a}")
    assert document["b"] == {"x": [None, True, 10, 31, 1000.0], "y": 2}
    assert document["b"]["x"] is not document["a"]["x"]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        pytest.param(BOMB, None, "with its aliases expanded", id="alias bomb"),
        pytest.param(f"a: &a {'x' * 20_000}\nb: [{'*a,' * 1100}]", 2, "with its aliases expanded", id="text bomb"),
        pytest.param("#" * (MAX_BYTES + 1), 1, "over the limit of 2,000,000 bytes", id="size"),
        pytest.param("a: " + "[" * 101 + "]" * 101, 1, "deeper than 100", id="depth"),
        ("b: 1\na: &a [*a, *a]", 2, "does an alias contain itself?"),
        ("a: &a {<<: *a}", 1, "does an alias contain itself?"),
        ("a: 1\nb: *c", 2, "undefined alias"),
        ("a:\n\tb: 1", 2, "spaces, not tabs"),
        ("a: 1\nb: Note: this", 2, "quote a value"),
        ("a: 1\nb: 2\na: 3", 3, "already on line 1"),
        ("a: 1\n---\nb: 2", 2, "remove the second `---`"),
        ("a: 1\nb: {{name}}", 2, "put `{{...}}` in quotes"),
        ("a: !secret x", 1, "put it in quotes"),
        ("a: Café".encode("cp1252"), 1, "save it as UTF-8"),
        ("a:\xa01\nb: 2", 2, "line 1 has a no-break space"),
        ("a:\n\xa0\xa0b: 2", 2, "no-break spaces"),
        ("```yaml\na: 1\n```", 1, "Markdown fence"),
        ("- a", 1, "`key: value` lines"),
        ("# nothing", 1, "empty"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(read, content, line, message):
    _, [problem] = read(content)
    assert problem.startswith(f"a.yml:{line or ''}")
    assert message in problem


@settings(max_examples=60)
@given(DOCUMENTS)
@example({"😀": "😀"})
def test_json_values_come_back_from_json_and_from_yaml(read, document):
    dumped = io.StringIO()
    YAML(typ="safe", pure=True).dump(document, dumped)
    assert read(json.dumps(document)) == read(dumped.getvalue()) == (document, [])


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.binary(max_size=12))
@example("%YAML 1.9\n---\na: 1")
@example('a: "\\UFFFFFFFF"')
@example('"\\ud83d": "\\ud83d"')
def test_any_file_gives_json_or_a_problem(read, content):
    document, problems = read(content)
    assert document is not None or problems
    assert json.loads(json.dumps(document, ensure_ascii=False, allow_nan=False).encode()) == document
