import json
import re
import subprocess
from itertools import product

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from toolpane.automations import AutomationError
from toolpane.automations.errors import Malformed
from toolpane.automations.language.parser import parse_expression, parse_template

DATA = {"n": 4.0, "key": "a-b", "row": {"a-b": [5, 6], "ok": True}, "none": None, "tags": ["x", "y"]}


def typed(value):
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{row}}", DATA["row"]),
        ("{{ row.ok }}", True),
        ("{{n}} {{row.ok}} [{{gone}}{{none}}] {{tags}}", '4 true [] ["x","y"]'),
        ('{{row["a-b"][1]}}|{{row[{{key}}].length}}|{{row.a-b.0}}|{{row[ok]}}', "6|2|5|true"),
        ("{{tags[{% {{tags.length}} - 1 %}]}}", "y"),
        ("{{tags[7].deep}}{{n.x}}{{tags[-1]}}", ""),
        ({"a": "{{gone}}", "b": ["{{gone}}"], "c": "{{none}}"}, {"b": [None], "c": None}),
        ({"{{key}}!": "{{key.length}}"}, {"a-b!": 3}),
        ("{% {{n}} / 2 %}\n", 2),
        ('<{% "%}" %}>', "<%}>"),
        ("{% 1 / 0 %}", None),
        ("{% 1 / 0 %}!", "Infinity!"),
        ("{{user.email}} {{run.automationSlug}} {{run.depth}}", "member@example.com main 0"),
    ],
)
def test_templates(render, template, expected):
    assert typed(render(template, **DATA)) == typed(expected)


MOMENT = '"2025-08-03T21:04:09.050Z"'
CASES = {
    '{{n}} = 4 and {{key}} != "z" or false': True,
    "not {{n}} > 9 && !({{gone}} || {{none}})": True,
    "[!0, ![], !{}, !'', !{{gone}}]": [True, False, False, True, True],
    '{{gone}} || "fallback"': "fallback",
    "{{n}} > {% 1 + 2 %}": True,
    '"{{key}}!" == "a-b!"': True,
    '["x" in {{tags}}, "ok" in {{row}}, "b" in "ab,c", 2 in "1, 2", true in [1]]': [True, True, False, True, False],
    '["z" not in {{tags}}, {{gone}} in "a,"]': [True, False],
    '["pony" matches "on", "pony" matches {{tags}}, "p" matches "."]': [True, True, False],
    '["Ab" matches regex(/^a[/b]$/i), "a\\n" matches regex("a$"), "٣" matches regex("\\d")]': [True, False, False],
    '{{tags}} == ["x", "y"] && [1] != [true]': True,
    "[isArray([]), isObject([]), isObject({}), isString(''), isNumber(true)]": [True, False, True, True, False],
    'jsonmatch({{row}}, {"$or": [{ok: false}, {"a-b": {"$gt": 5, "$size": 2}}]})': True,
    'jsonmatch({a: [{b: "hi"}]}, {"a.b": {$regex: "^H", $options: "i"}, c: {$exists: false} })': True,
    "jsonmatch({a: [2, [3], 'x']}, {a: {$all: ['x', [3], 2]}, b: {$in: [null]} })": True,
    "jsonmatch({a: [1, '2', [1]]}, {a: {$in: [true, 2, [true], null]} })": False,
    "jsonmatch({a: 1}, {a: {$nin: [1, 2]} }) || jsonmatch({a: '3'}, {a: {$gte: 2} })": False,
    "deepmerge({a: {b: [1], s: 'x'} }, {a: {b: [2], s: 'y'} })": {"a": {"b": [1, 2], "s": "y"}},
    "deepmerge({s: 'x'}, {s: 'y'}, {concatStrings: true})": {"s": "xy"},
    f"date({MOMENT})": {"year": 2025, "month": 8, "date": 3, "day": 0, "hour": 21, "minute": 4, "second": 9}
    | {"ts": 1754255049050, "iso": "2025-08-03T21:04:09.050Z"},
    'date("2025-01-01T01:00:00+02:00").year + date(0).iso': "20241970-01-01T00:00:00.000Z",
    'date("2025-02") > date("Fri, 31 Jan 2025 10:00:00 GMT")': True,
    f'date({MOMENT}, "l LT [at] DD/MM/YY")': "8/3/2025 9:04 PM at 03/08/25",
    f'date({MOMENT}, "lll Z", "fr", "Asia/Tokyo")': "4 août 2025 06:04 +09:00",
    '[date("soon").year, date("soon", "L")]': [None, "Invalid Date"],
    "[round(2.5), round(-2.5), round(1.256, 2), floor(-1.1), floor(7.89, 1), ceil(7.01)]": [3, -2, 1.26, -2, 7.8, 8],
    '[min(3, 1), max([2, "9"]), max(0, -4), number("17px"), number("x")]': [1, 9, 0, 17, None],
    "[rand(3, 3), rand() < 1, uuid().length]": [3, True, 32],
    "[lower('ÉA'), upper('éa'), '🙂'.length]": ["éa", "ÉA", 2],
    "[truncate('abcdef', 3), truncate('abc', 3), truncate('a🙂', 2, '…')]": ["abc...", "abc", "a…"],
    """[json('{"a": [1]}'), json({a: {{n}}, b: {{gone}} })]""": [{"a": [1]}, '{"a":4}'],
    """[unsafejson('see [this]: {"a": 1}.'), unsafejson('no')]""": [{"a": 1}, None],
    "[split('a b', ' '), split('ab', ''), split('a1b', /\\d/)]": [["a", "b"]] * 3,
    "join([1, null, 'x'], '-')": "1--x",
    "[replace('a.a', '.', '$&'), replace('ab ab', /(a)b/g, '$1$$')]": ["a$&a", "a$ a$"],
    "[slice([1, 2, 3], 1), slice([1, 2, 3], 0, -1), slice('abc', -2)]": [[2, 3], [1, 2], "bc"],
    "sanitize('<i>é🙂</i>')": "&#60;i&#62;é&#60;/i&#62;",
    "[base64('é'), base64({type: 'Buffer', data: [255]})]": ["w6k=", "/w=="],
    "URLSearchParams('?a=1+2&b=').asJSON": {"a": "1 2", "b": ""},
    "URLSearchParams({q: 'a&b c'}).asString": "q=a%26b+c",
    "URL('HTTPS://me@Example.com:443/a/../b?x=1#top')": {
        "href": "https://me@example.com/b?x=1#top",
        "origin": "https://example.com",
        "protocol": "https:",
        "username": "me",
        "password": "",
        "host": "example.com",
        "hostname": "example.com",
        "port": "",
        "pathname": "/b",
        "search": "?x=1",
        "searchParams": {"x": "1"},
        "hash": "#top",
    },
}


@pytest.mark.parametrize("expression", CASES)
def test_operators_and_functions(evaluate, expression):
    assert typed(evaluate(expression, **DATA)) == typed(CASES[expression])


def in_node(node, expressions):
    script = "console.log(JSON.stringify([" + ",".join(f"String({each})" for each in expressions) + "]))"
    return json.loads(subprocess.check_output(["node"], input=script, env=node, encoding="utf-8"))


def test_operators_give_what_node_gives(node, evaluate):
    values = ["0", "-7", "0.1", "1e21", "1.5e-7", "9007199254740992", "true", "null", "undefined"]
    values += ['""', '" 2 "', '"10"', '"0x1f"', '"a"', '"1_0"']
    signs = ["+", "-", "*", "/", "%", "<", ">=", "==", "!=", "===", "!==", "&&", "||"]
    expressions = [f"({a}) {sign} ({b})" for a, sign, b in product(values, signs, values)]
    expressions += ["[] + 1", "[2] * 3", "[1, [2]] == '1,2'", "({}) + ''", "1 + 2 * 3 - 4 / 8 % 3", "!0 == 1 < 2"]
    ours = evaluate("[" + ",".join(f'"" + ({each})' for each in expressions) + "]")
    theirs = in_node(node, expressions)
    assert [each for each in zip(expressions, ours, theirs, strict=True) if each[1] != each[2]] == []


def test_patterns_give_what_node_gives(node, evaluate):
    patterns = [r"/\w+$/", r"/\b./g", r"/[^\d\s]/g", r"/(?<x>a)\k<x>/", "/x*/g", "/^./gm", "/[^]/g", "/a{,2}/"]
    patterns += [r"/[\W]/g", "/É/i", r"/\p{Lu}/gu", "/a(?=a)/", r"/\//"]
    pairs = list(product(['"aab é1\\n"', '"A/b\\r\\nc"', '"a{,2}"'], patterns))
    ours = evaluate("[" + ",".join(f'replace({text}, {each}, "<$&>")' for text, each in pairs) + "]")
    theirs = in_node(node, [f'{text}.replace({each}, "<$&>")' for text, each in pairs])
    assert [each for each in zip(pairs, ours, theirs, strict=True) if each[1] != each[2]] == []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("json('{')", "not valid JSON"),
        ("join('a', ',')", "`join` takes a list, not text"),
        ("URL('nowhere')", "takes a whole address"),
        ("date(0, 'L', 'tlh')", "no language `tlh`"),
        ("date(0, 'L', 'en', '../x')", "cannot use the time zone"),
        ("jsonmatch({}, {a: {$exist: true} })", "did you mean `$exists`?"),
        ("[/a/]", "only works in `matches`"),
        ("'a' matches regex('(' + '')", "not valid"),
        ("'a' matches regex('((a{999}){999}){999}' + '')", "repeats more than the limit"),
        (f"'{'a' * 60}!' matches /^(a|aa)+$/", "time limit"),
    ],
)
def test_faults(evaluate, expression, message):
    with pytest.raises(AutomationError, match=re.escape(message)):
        evaluate(expression)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% 1 + %}", "ends too soon"),
        ("{% 1 ? 2 %}", "cannot be read from `? 2 `"),
        ("{% lowr('A') %}", "did you mean `lower`?"),
        ("{% lower() %}", "`lower` takes (value)"),
        ("{% {{a}} == open %}", 'write `"open"` or `{{open}}`'),
        ("{% regex('[') %}", "not valid"),
        ("{{a + 1}}", "to calculate, use `{% … %}`"),
        ("{% " + "-" * 2000 + "1 %}", "nested deeper"),
    ],
)
def test_malformed(template, message):
    with pytest.raises(Malformed, match=re.escape(message)):
        parse_template(template)


PIECES = [*"{}%[]().,:\"'\\/!-+<=1a \n", "{{", "}}", "{%", "%}", "{{a}}", " in ", "not ", "date(", "regex(", "&&"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("{{" * 2000)
@example("{%" * 2000)
@example("{{a" + "{%%}" * 200)
def test_any_text_parses_or_is_called_malformed(source):
    for parse in (parse_template, parse_expression):
        try:
            assert parse(source) is not None
        except Malformed as error:
            assert str(error)


SUMS = st.recursive(
    st.integers(0, 9).map(str),
    lambda inner: st.tuples(inner, st.sampled_from(["+", " - ", "*"]), inner).map("".join) | inner.map("(-{})".format),
    max_leaves=10,
)


@settings(max_examples=50)
@given(SUMS)
def test_precedence_is_that_of_arithmetic(evaluate, source):
    assert evaluate(source) == eval(source)
