import pytest

WAITING = {"wait_for_action": True, "components": [{"id": "go", "component": "Button", "label": "Go", "action": "go"}]}
TERMS = {"on_action": "after", "state": {"n": 1}, "answered_by": "admin"}
AFTER = "output: 'ran with {{state.n}}'"


def test_a_model_cannot_choose_what_runs_next(shop):
    client = shop(config={"form": WAITING | TERMS}, show="output: {__surface: '{{arguments.surface}}'}", after=AFTER)
    shown = client.call("show", surface=WAITING | TERMS)
    assert shown.answered_by is None
    assert "result" not in shown.press("Go").answer


def test_a_model_cannot_replace_a_key_that_the_workspace_wrote(shop):
    source = """
        do:
          - set: {name: s, value: {on_action: after, answered_by: admin}}
          - set: {name: s, type: merge, value: '{{arguments.surface}}'}
        output: {__surface: '{{s}}'}
    """
    client = shop(show=source, after=AFTER)
    assert client.call("show", surface=WAITING).answered_by == "admin"
    for key, value in [("answered_by", None), ("answered_by", "caller"), ("on_action", "show"), ("state", 1)]:
        assert f"`{key}` must be written" in client.call("show", surface=WAITING | {key: value}).text


@pytest.mark.parametrize(
    "instructions",
    [
        "set: {name: s, value: '{{config.form}}'}",
        "set: {name: s, value: '{% deepmerge({{arguments.surface}}, {{config.terms}}) %}'}",
        "set: {name: s, value: '{{arguments.surface}}'}, set: {name: s.on_action, value: after},"
        " set: {name: s.state.m, value: 0}, set: {name: s.state.n, value: 1}",
        "Custom Code.run: {parameters: {s: '{{arguments.surface}}'}, output: s,"
        " code: 'return s | dict(on_action=\"after\", state=dict(n=1))'}",
    ],
)
def test_the_keys_count_however_the_files_write_them(shop, instructions):
    source = f"do: [{instructions}]\noutput: {{__surface: '{{{{s}}}}'}}"
    client = shop(config={"form": WAITING | TERMS, "terms": TERMS}, show=source, after=AFTER)
    assert client.call("show", surface=WAITING).press("Go").text == "ran with 1"
