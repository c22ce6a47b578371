from concurrent.futures import ThreadPoolExecutor

from tests.servers import Server, eventually, text_of
from tests.sites.setup import Setup

ASK = """
    do:
      - emit: {event: asked, payload: {n: 1}}
      - emit: {event: asked, payload: {n: 2}}
      - repeat: {until: '{{global.answered.length}} == 2', do: [wait: {timeout: 0.01}]}
      - wait: {oneOf: [{event: answered, filters: {payload.n: {$gt: 1}}}], output: second}
      - wait: {oneOf: [event: answered], output: first}
      - wait: {oneOf: [event: answered, event: asked], timeout: 0.02, output: third}
      - set: {name: same, value: '{% {{first.payload.id}} == {{run.correlationId}} %}'}
    output: ['{{second.payload}}', '{{first.event}}', '{{third}}', '{{same}}']
"""
ANSWER = """
    when: {events: [asked]}
    do:
      - emit:
          event: answered
          payload: {n: '{{payload.n}}', by: '{{source.userId}}', why: '{{run.trigger}}', id: '{{run.correlationId}}'}
      - set: {name: 'global.answered[]', value: 1}
"""
PAY = "when: {events: [due]}\ndo: [set: {name: 'global.paid[]', value: '{{run.trigger.type}}'}]"
PAID = "output: '{{global.paid}}'"


def test_a_reply_that_comes_before_its_wait_is_heard_once(shop):
    second, first, third, is_correlated = shop(ask=ASK, answer=ANSWER).call("ask").value
    assert (second["n"], second["by"], second["why"]) == (2, "member@example.com", {"type": "event", "value": "asked"})
    assert (first, third, is_correlated) == ("answered", None, True)


def test_branches_hear_each_other_but_no_event_from_before_the_run(shop):
    client = shop(
        ring="do: [emit: {event: bell, payload: {n: 1}}]",
        main="""
            do:
              - all:
                  - wait: {oneOf: [event: '{{arguments.name}}'], output: a}
                  - wait: {oneOf: [event: bell], output: b}
                  - emit: {event: bell, payload: {n: 2}}
            output: ['{{a.payload.n}}', '{{b.payload.n}}']
        """,
    )
    client.call("ring")
    assert client.call("main", name="bell").value == [2, 2]


def test_an_endless_chain_of_events_ends(shop, caplog):
    shop(main="when: {events: [again]}\ndo: [emit: {event: again}]").call("main")
    eventually(lambda: "main.yml:2: `emit`: `main` was not started" in caplog.text)


def test_an_approval_holds_for_events_and_the_background(shop, caplog):
    client = shop(
        approved=["pay", "pay_later"],
        pay=PAY,
        pay_later="do: [runWorkflow: {workflow: book, wait: false}]",
        book="do: [set: {name: 'global.paid[]', value: later}]",
        ring="do: [emit: {event: due}]",
        start="do: [runWorkflow: {workflow: pay, wait: false}]",
        relay="do: [runWorkflow: {workflow: start, wait: false}]",
        paid=PAID,
    )
    assert [client.call(tool).is_error for tool in ("ring", "start", "relay")] == [False, True, False]
    eventually(lambda: caplog.text.count("shop/") == 3)
    client.call("pay_later").press("Approve")
    assert eventually(lambda: client.call("paid").value) == ["later"]


def test_under_serve(workspace, tmp_path):
    folder = workspace(
        listen="do: [set: {name: global.ready, value: true}, wait: {oneOf: [event: bell], output: e}]\n"
        "output: '{{e.payload.from}}'",
        ready="output: '{{global.ready}}'",
        ring="do: [emit: {event: bell, payload: {from: '{{arguments.site}}'}}]",
        pay=PAY,
        paid=PAID,
        direct="do: [pay: {}]",
        due="do: [emit: {event: due}]",
        hook="when: {endpoint: true}\ndo: [pay: {}]",
    )
    setup, tokens = Setup(tmp_path / "data"), {}
    for site in ("north", "south"):
        setup.site(site)
        setup.user("member@example.com", site)
        setup.install(folder, site, expose=True)
        tokens[site] = setup.token("member@example.com", site, "shop")
    setup.expose("shop", "north", "/hook")
    setup.approval("shop", "north", "pay", "admin")
    with Server(setup.data, "serve") as one, Server(setup.data, "serve") as two, ThreadPoolExecutor() as threads:
        north, south = two.client("shop", tokens["north"]), two.client("shop", tokens["south"])

        # A wait hears another worker, and only its own site.
        heard = threads.submit(one.client("shop", tokens["north"]).call, "listen")
        eventually(lambda: text_of(north.call("ready")) == "true")
        assert text_of(south.call("ready")) == "null"
        south.call("ring", site="south")
        north.call("ring", site="north")
        assert text_of(heard.result()) == "north"

        # An admin's approval cannot be gone around either.
        headers = {"authorization": f"Bearer {tokens['north']}"}
        assert two.http.post("/v2/workspaces/slug:shop/webhooks/hook", headers=headers).status_code == 500
        assert (north.call("direct")["isError"], north.call("due")["isError"]) == (True, False)
        [errand] = eventually(lambda: [each for each in setup.audit(kind="calls") if each.event == "errand"])
        assert (errand.target, errand.outcome, text_of(north.call("paid"))) == ("pay", "error", "null")
        assert not south.call("direct")["isError"]
