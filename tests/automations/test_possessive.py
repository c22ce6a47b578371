"""Before Python 3.11.5, `re` gives wrong matches for possessive quantifiers and atomic groups."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import toolpane
from toolpane.automations.language import parser


def is_possessive(pattern):
    bare = re.sub(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", "x", pattern, flags=re.DOTALL)
    return bool(re.search(r"(?:[*+?]|\{[0-9,]+\})\+|\(\?>", bare))


def texts(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        *[(each, True) for each in ('"[a]++"', '"(?:a|b)*+"', '"a?+"', '"a{1,2}+"', '"(?>a)"', 'f"{a}++"', 'b"a*+"')],
        *[(each, False) for each in ('"[*+]+"', r'r"\++"', '"a+?"', 'f"{a}+"')],
    ],
)
def test_the_search_finds_each_form(source, expected):
    assert any(map(is_possessive, texts(source))) is expected


def test_only_the_parser_has_possessive_patterns():
    files = set(Path(toolpane.__file__).parent.rglob("*.py")) - {Path(parser.__file__)}
    found = [(file.name, text) for file in files for text in texts(file.read_bytes()) if is_possessive(text)]
    assert found == [("definitions.py", "+++")]  # the head of a diff, not a pattern


def test_the_parser_gives_re_none_of_its_patterns():
    script = """if True:
        import re
        given, compile = [], re.compile
        re.compile = lambda pattern, flags=0: given.append(pattern) or compile(pattern, flags)
        from toolpane.automations.language.parser import parse_template
        parse_template('{% {{a["b"]}} + "c" %}')
        print(given)
    """
    given = ast.literal_eval(subprocess.check_output([sys.executable, "-c", script], encoding="utf-8"))
    assert given and [each for each in given if isinstance(each, str) and is_possessive(each)] == []
