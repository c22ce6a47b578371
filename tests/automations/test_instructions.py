import asyncio
import re

import pytest

from toolpane.automations import AutomationError
from toolpane.automations.runtime import runs


def fails(message):
    return pytest.raises(AutomationError, match=re.escape(message))


def test_set_and_delete(load):
    main = load("""
        do:
          - comment: Ignored, {{even + this}}
          - set: {name: output.a.b, value: 1}
          - set: {name: 'output.list[]', value: x}
          - set: {name: output.list, type: push, value: [y]}
          - set: {name: output, type: merge, value: {a: {c: 2}, list: [z]}}
          - set: {name: 'output.rows[1].id', value: 7}
          - set: {name: 'output.by.{{key}}', value: true}
          - set: {name: 'output.ids[{{id}}]', value: true}
          - set: {name: output.a.c, value: '{{gone}}'}
          - delete: {name: 'output.list[0]'}
          - delete: {name: output.never.there}
    """)
    assert main(key="x.y", id=9000) == {
        "a": {"b": 1},
        "list": [["y"], "z"],
        "rows": [None, {"id": 7}],
        "by": {"x.y": True},
        "ids": {"9000": True},
    }


def test_an_assigned_value_is_a_copy(load):
    main = load(
        """
        do:
          - set: {name: a, value: '{{config.list}}'}
          - set: {name: 'a[]', value: 2}
          - set: {name: b, value: '{{a}}'}
          - set: {name: 'a[]', value: 3}
          - set: {name: c, value: '{% {{gone}} || {{a}} %}'}
          - set: {name: 'a[]', value: 4}
          - grow: {list: '{{a}}'}
          - set: {name: literal, value: []}
          - set: {name: 'literal[]', value: 1}
          - set: {name: 'given.list[]', value: 1}
          - set: {name: groups, value: '{{user.groups}}'}
          - set: {name: 'groups[]', value: admins}
        output: ['{{config.list}}', '{{b}}', '{{c}}', '{{a}}', '{{literal}}', '{{user.groups}}']
        """,
        grow="do: [set: {name: 'list[]', value: 9}]",
        config={"list": [1]},
    )
    given = {"list": []}
    assert main(given=given) == main(given=given) == [[1], [1, 2], [1, 2, 3], [1, 2, 3, 4], [1], ["sales"]]
    assert given == {"list": []}


def test_a_value_is_never_evaluated_again(load):
    main = load(
        """
        do:
          - set: {name: 'output.{{text}}', value: 'got {{text}}'}
          - conditions:
              '{{text}} == "hidden" || "{{text}}" == "hidden"': [set: {name: output, value: leaked}]
        """,
        config={"key": "hidden"},
    )
    for text in ["{{config.key}}", '" || true || "', "{% 1 + 1 %}"]:
        assert main(text=text) == {text: f"got {text}"}


def test_nothing_changes_who_the_user_is(load):
    with fails("says who the user is"):
        load("do: [set: {name: user.role, value: admin}]")()
    for name in ["user", "user.role", "$http"]:
        with fails("plain name of a variable"):
            load("do: [set: {name: '{{name}}', value: {role: admin}}]")(name=name)
    assert load("do: [who: {user: {role: admin}, output: output}]", who="output: '{{user.role}}'")() == "member"


def test_the_first_true_condition_wins_and_default_comes_last(load):
    main = load("""
        do:
          - conditions:
              default: [set: {name: output, value: small}]
              '{{n}} > 10': [set: {name: output, value: large}]
              '{{n}} > 5': [set: {name: output, value: medium}]
    """)
    assert [main(n=n) for n in (1, 7, 11)] == ["small", "medium", "large"]


def test_repeat(load):
    main = load("""
        do:
          - repeat:
              on: [a, b]
              do:
                - repeat:
                    until: '{{count}}'
                    do:
                      - conditions: {'{{$index}} == 2': [break: {scope: repeat}]}
                      - set: {name: 'output[]', value: '{{$index}}'}
                - set: {name: 'output[]', value: '{{item}}{{$index}}'}
          - repeat: {on: '{{gone}}', do: [break: {}]}
          - repeat: {until: '{{output.length}} >= 8', do: [set: {name: 'output[]', value: more}]}
          - set: {name: 'output[]', value: '{{item}}'}
    """)
    assert main(count=5, item="mine") == [0, 1, "a0", 0, 1, "b1", "more", "more", "mine"]
    assert main(count=0)[:3] == ["a0", "b1", "more"]


def test_work_side_by_side_keeps_its_own_item(load, monkeypatch):
    monkeypatch.setattr(runs, "TURN_SECONDS", -1)
    main = load("""
        do:
          - repeat:
              on: [a, b, c]
              batch: {size: 2, interval: 1}
              do:
                - set: {name: 'output[]', value: 'start {{item}}'}
                - all:
                    - repeat: {until: 2, do: []}
                    - repeat: {until: 3, do: []}
                - set: {name: 'output[]', value: 'end {{item}}'}
    """)
    assert main() == ["start a", "start b", "end a", "end b", "start c", "end c"]


def test_all_finishes_the_other_branches_before_it_fails(load):
    main = load("""
        do:
          - try:
              do:
                - all:
                    - set: {name: x, value: '{% json("{") %}'}
                    - set: {name: done, value: true}
        output: ['{{done}}', '{{$error.name}}']
    """)
    assert main() == [True, "ExpressionError"]


def test_calls_have_their_own_variables_and_share_run(load):
    main = load(
        """
        do:
          - set: {name: mine, value: 1}
          - double: {n: 2, output: 'results[]'}
          - runWorkflow: {workflow: '{{name}}', parameters: {n: 5}, output: 'results[]'}
        output: ['{{results}}', '{{n}}', '{{run.seen}}']
        """,
        double="""
        do: [set: {name: 'run.seen[]', value: '{{run.depth}}{{mine}}'}]
        output: '{% {{n}} * 2 %}'
        """,
    )
    assert main(name="double") == [[4, 10], None, ["1", "1"]]
    with fails("main.yml:4: `runWorkflow`: no automation `duble`; did you mean `double`?"):
        main(name="duble")


@pytest.mark.parametrize("trace", [None, []], ids=["direct", "traced"])
@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        ("{}", "after kept"),
        ("{payload: given}", "after given"),
        ("{scope: all, payload: {why: closed}}", {"why": "closed"}),
        ("{scope: all}", "before"),
    ],
)
def test_break(load, stop, expected, trace):
    main = load(
        """
        do:
          - set: {name: output, value: before}
          - inner: {output: got}
          - set: {name: output, value: 'after {{got}}'}
        """,
        inner=f"do: [set: {{name: output, value: kept}}, break: {stop}, set: {{name: output, value: late}}]",
    )
    assert main(trace=trace) == expected


def test_try_catches_a_break_of_all(load):
    main = load(
        "do: [try: {do: [inner: {}], catch: [set: {name: output, value: '{{$error.details.why}}'}]}]",
        inner="do: [break: {scope: all, payload: {why: closed}}]",
    )
    assert main() == "closed"


def test_an_error_names_the_innermost_place(load):
    main = load(
        "do: [inner: {text: '{{text}}'}]",
        inner="""
        do:
          - conditions:
              'false': []
              'json({{text}})':
                - set: {name: 'text[]', value: 1}
        """,
    )
    with fails("automations/inner.yml:4: `conditions`: the text is not valid JSON"):
        main(text="{")
    with fails("automations/inner.yml:5: `set`: only a list can be added to, and this is text"):
        main(text="1")


def test_trace(load):
    main = load(
        """
        do:
          - set: {name: 'list[]', value: 1}
          - inner: {output: got}
        """,
        inner="do: [set: {name: output, value: [2]}, set: {name: 'output[]', value: 3}]",
    )
    main(trace=(trace := []))
    assert [(step.automation, step.place.line, step.instruction, step.set) for step in trace] == [
        ("main", 2, "set", {"list[]": 1}),
        ("main", 3, "inner", {"got": [2, 3]}),
        ("inner", 1, "set", {"output": [2]}),
        ("inner", 1, "set", {"output[]": 3}),
    ]


def test_http(load):
    main = load(
        """
        do:
          - set: {name: $http, value: {status: '{{status}}'}}
          - set: {name: $http, value: {headers: {X-Note: '{{note}}'}}}
          - inner: {}
        """,
        inner="do: [set: {name: $http.status, value: 500}]",
    )
    outcome = main.outcome(status=201, note=3)
    assert (outcome.output, outcome.status, outcome.headers) == (None, 201, {"x-note": "3"})
    with fails("HTTP does not allow"):
        main(note="a\r\nSet-Cookie: b")
    with fails("from 200 to 599"):
        main(status=99)


def test_arguments_are_validated_on_request(load):
    source = "arguments: {n: {type: number, required: true}, link: {type: string, format: url}}\noutput: ok\n"
    assert load(source)(n="x") == "ok"
    main = load(source + "validateArguments: true")
    assert main(n=1, link="https://example.com") == "ok"
    for variables, message in [({}, '"n" is a required'), ({"n": "x"}, "`n`: "), ({"n": 1, "link": "?"}, "`link`")]:
        with fails(message):
            main(**variables)


def test_the_first_matching_schema_is_used(load):
    main = load("""
        validateArguments: true
        schemas:
          - conditions: {method: post, query.v: 2}
            payload: {type: object, required: [title]}
          - conditions: {method: GET}
        output: ok
    """)
    post = {"method": "POST", "headers": {}, "query": {"v": "2"}}
    assert main(**post, body={"title": "x"}) == main(method="GET") == "ok"
    with fails('"title" is a required'):
        main(**post, body={})
    with fails("match no branch"):
        main(method="PUT")


@pytest.mark.parametrize(
    "instruction",
    [
        "fetch: {url: /v2/workspaces/x/webhooks/y}",
        "fetch: {url: '{{url}}', stream: {event: chunk}}",
        "fetch: {url: '{{url}}', auth: {awsv4: {region: north}}}",
        "emit: {event: a, target: {userTopic: all}}",
        "run: {module: collections, function: findMany}",
        "rateLimit: {name: a, limit: 1, window: 1}",
        "auth: {workspace: true}",
        "Mail.send: {to: a}",
        "Custom Code.run: {language: ruby, code: return 1}",
        "set: {name: config.n, value: 1}",
        "set: {name: n, value: '{{socket.key}}'}",
        "set: {name: $http, value: {chunk: a}}",
    ],
)
def test_what_is_not_supported_is_named_and_fails_only_if_reached(load, instruction):
    source = f"do:\n- conditions:\n    '{{{{go}}}}':\n    - try: {{do: [{instruction}]}}\noutput: ok"
    main = load(source)
    assert [problem[:20] for problem in main.problems] == ["main.yml:4: warning:"]
    assert main(go=False) == "ok"
    with pytest.raises(AutomationError, match=r"main\.yml:4: .* not supported"):
        main(go=True)


def looping(instruction, until="'false'"):
    start = "set: {name: a, value: [xy]}, set: {name: s, value: xy}"
    return f"do: [{start}, try: {{do: [repeat: {{until: {until}, do: [{instruction}]}}]}}]\noutput: '{{{{a}}}}'"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (looping(""), "limit of 20,000 steps"),
        ("do: [try: {do: [main: {}]}]", "calls are nested deeper"),
        ("do: [conditions: {'{{run.depth}} < 40': [main: {}, main: {}]}]", "limit of 20,000 steps"),
        ("do: [all: [main: {}, main: {}]]", "branches at once"),
        (looping("set: {name: s, value: '{{s}}{{s}}'}"), "size limit"),
        (looping("set: {name: a, value: ['{{a}}', '{{a}}']}", 60), "size limit"),
        (looping("set: {name: a, value: ['{{a}}']}", 5000), "nested deeper"),
        (looping("set: {name: 'a[99999999999]', value: 1}"), "size limit"),
        ("do: [repeat: {until: 2, batch: {interval: 99000}, do: []}]", "time limit"),
    ],
)
def test_a_runaway_is_ended(load, monkeypatch, source, message):
    monkeypatch.setattr(runs, "MAX_STEPS", 20_000)
    with fails(message):
        load(source)()


def test_a_long_run_lets_others_go_on_and_can_be_cancelled(load):
    endless, quick = load(looping("")), load("output: done")

    async def both():
        task = asyncio.create_task(endless.start())
        await asyncio.sleep(0)
        assert (await quick.start()).output == "done"
        assert task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(both())
