from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import eventually
from toolpane.testing import person


def test_each_scope_has_its_owner(shop):
    client = shop(
        save="do: [set: {name: user.a.b, value: 1}, set: {name: session, type: merge, value: {a: 2}}, keep: {}]",
        keep="do: [set: {name: 'global.list[]', value: '{{user.a}}'}]",
        read="output: ['{{user.a.b}}', '{{session.a}}', '{{global.list}}', '{{user.email}}', '{{global.workspaceId}}']",
        drop="do: [delete: {name: user.a}]\noutput: '{{user}}'",
    )
    client.call("save")
    assert client.call("read").value == [1, 2, [{"b": 1}], "member@example.com", "slug:shop"]
    assert client.call("drop").value.keys() == {"id", "email", "role", "groups"}
    assert client.call("read").value[:2] == [None, 2]
    client.user = person("manager@example.com")
    assert client.call("read").value[:3] == [None, None, [{"b": 1}]]
    assert client.stored() == {}


def test_concurrent_runs_lose_nothing(shop):
    client = shop(
        add="""
            do:
              - set: {name: before, value: '{{global.seen}}'}
              - wait: {timeout: 0.01}
              - set: {name: 'global.seen.k{{arguments.n}}', value: true}
              - set: {name: 'global.list[]', value: '{{arguments.n}}'}
        """,
        read="output: '{{global}}'",
    )
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda n: client.call("add", n=n), range(40)))
    stored = client.call("read").value
    assert (len(stored["seen"]), sorted(stored["list"])) == (40, list(range(40)))


def test_a_value_that_was_read_is_a_copy(shop):
    source = """
        do:
          - set: {name: global.a.n, value: 1}
          - set: {name: first, value: '{{global.a}}'}
          - set: {name: both, value: '{% [{{global.a}}] || 0 %}'}
          - set: {name: global.a.n, value: 2}
          - set: {name: global.key, value: a}
          - break: {}
        output: ['{{first.n}}', '{{both[0].n}}', '{{global[{{global.key}}].n}}', '{{global[{{none}}]}}']
    """
    assert shop(main=source).call("main").value == [1, 1, 2, None]


@pytest.mark.parametrize(
    "instruction",
    [
        "set: {name: 'user.{{arguments.key}}', value: admin}",
        "set: {name: user, type: merge, value: {role: admin}}",
        "set: {name: user, value: {role: admin}}",
        "delete: {name: 'user[{{arguments.key}}]'}",
        "wait: {timeout: 0, output: user.role}",
    ],
)
def test_nothing_changes_who_the_user_is(shop, instruction, caplog):
    client = shop(change=f"do: [try: {{do: [{instruction}]}}]", read="output: '{{user}}'")
    assert client.call("change", key="role").is_error
    assert "cannot be changed" in caplog.text
    assert client.call("read").value["role"] == "member"


def test_a_lifespan_ends_only_what_it_was_set_on(shop):
    client = shop(
        save="""
            do:
              - set: {name: global.brief, value: 1, lifespan: 0.2}
              - set: {name: global.map.brief, value: {a: 1}, lifespan: 0.2}
              - set: {name: global.map.brief.b, value: 2}
              - set: {name: global.map.long, value: 3, lifespan: 60}
              - set: {name: global.map.renewed, value: 0, lifespan: 0.01}
              - set: {name: global.map.renewed, value: 4}
              - set: {name: own, value: 5, lifespan: 0.01}
              - set: {name: output, value: ['{{global.brief}}', '{{global.map.brief.b}}', '{{own}}']}
              - wait: {timeout: 0.02}
              - set: {name: 'output[]', value: '{{own}}'}
        """,
        read="output: {brief: '{{global.brief}}', map: '{{global.map}}'}",
    )
    assert client.call("save").value == [1, 2, 5, None]
    eventually(lambda: client.call("read").value == {"map": {"long": 3, "renewed": 4}})


def test_writes_before_a_failure_are_kept_and_one_too_large_is_named(shop, caplog):
    client = shop(
        fail="do: [set: {name: global.a, value: 1}, auth: {}]",
        big="do: [set: {name: global.big, value: '{{arguments.s}}{{arguments.s}}'}, set: {name: global.b, value: 2}]",
        read="output: ['{{global.a}}', '{{global.b}}', '{{global.big}}']",
    )
    assert client.call("fail").is_error
    assert client.call("big", s="x" * 3_000_000).is_error
    assert "`global.big` was not saved" in caplog.text
    assert client.call("read").value == [1, 2, None]


def test_a_loop_that_waits_sees_the_write_of_another_run(shop):
    client = shop(
        main="""
            do:
              - runWorkflow: {workflow: finish, wait: false}
              - repeat: {until: '{{global.done}}', do: [wait: {timeout: 0.01}]}
            output: ended
        """,
        finish="do: [wait: {timeout: 0.03}, set: {name: global.done, value: true}]",
    )
    assert client.call("main").text == "ended"


@pytest.mark.parametrize(
    ("sum_", "total"),
    [("({{global.n}} || 0) + 1", 20), ("2 + ({{global.n}} || 100)", 140), ("({{global.n}} || 50) - 1", 30)],
)
def test_concurrent_runs_lose_no_count(shop, sum_, total):
    client = shop(add=f"do: [set: {{name: global.n, value: '{{% {sum_} %}}'}}]", read="output: '{{global.n}}'")
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda _: client.call("add"), range(20)))
    assert client.call("read").value == total
