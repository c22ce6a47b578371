from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.servers import text_of
from toolpane.calls.limits import RateLimit, TooMany


@pytest.mark.parametrize(
    ("value", "text", "structured"),
    [
        ("plain", "plain", None),
        ({"a": [1]}, '{"a":[1]}', {"a": [1]}),
        ([1, None], "[1,null]", {"result": [1, None]}),
        (0, "0", {"result": 0}),
        ({"content": ["not a block"]}, '{"content":["not a block"]}', {"content": ["not a block"]}),
        ({"content": [{"type": "text", "text": "hi"}]}, "hi", None),
        ({"content": [], "structuredContent": {"a": 1}}, '{"a":1}', {"a": 1}),
        ({"content": [{"type": "text", "text": "hi"}], "id": 7}, 'hi\n{"id":7}', {"text": "hi", "id": 7}),
    ],
)
def test_what_a_handler_returns(dev, value, text, structured):
    result = dev.client("office").call("echo", value=value)
    assert (text_of(result), result.get("structuredContent"), result["isError"]) == (text, structured, False)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("refuse", "No such order."),
        ("crash", "KeyError: 'hunter2'"),
        ("exit", "SystemExit"),
        ("cancel", "CancelledError"),
        ("object", "not JSON: a value of type `object`"),
        ("loop", "contains itself"),
        ("huge", "limit of 20,000,000 bytes"),
    ],
)
def test_a_failing_handler_costs_only_its_call(dev, how, message):
    client = dev.client("office")
    result = client.call("misbehave", how=how)
    assert result["isError"] and message in text_of(result)
    assert text_of(client.call("echo", value="alive")) == "alive"


def test_handlers_that_hang_time_out_while_others_are_served(dev):
    client = dev.client("office")
    with ThreadPoolExecutor() as pool:
        stuck = [pool.submit(client.call, "misbehave", how="hang"), pool.submit(client.call, "block", seconds=5)]
        assert text_of(client.call("echo", value="alive")) == "alive"
        assert not any(each.done() for each in stuck)
        assert all("timed out after 4 seconds" in text_of(each.result()) for each in stuck)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"on_action": "decid", "wait_for_action": True}, "did you mean `decide`?"),
        ({"on_action": "pay", "wait_for_action": True}, "no function of this app"),
        ({"answered_by": "admins", "wait_for_action": True}, "did you mean `admin`?"),
        ({"on_action": "decide"}, "need `wait_for_action: true`"),
        ({"components": [{}] * 20_001}, "limit of 20,000 components"),
    ],
)
def test_a_surface_that_cannot_work_fails_its_call(dev, keys, message):
    result = dev.client("office").call("echo", value={"__surface": {"components": [], **keys}})
    assert result["isError"] and message in text_of(result)


@given(st.integers(1, 30), st.lists(st.floats(0, 5), max_size=200))
def test_the_rate_limit_allows_a_minute_at_once_and_its_pace_after(limit, gaps):
    rate, now, allowed = RateLimit(limit), 0.0, 0
    for index, gap in enumerate(gaps):
        now += gap
        try:
            rate.spend("user", now)
            allowed += 1
        except TooMany:
            assert index >= limit
    assert allowed <= limit + (now + 0.01) * limit / 60
