import copy

from hypothesis import given
from hypothesis import strategies as st

from toolpane.automations.errors import Fault
from toolpane.automations.language.values import MISSING, member
from toolpane.automations.runtime.variables import Variables

KEYS = st.lists(st.sampled_from(["a", "b", "0"]), min_size=1, max_size=3)
WRITES = st.lists(st.tuples(st.sampled_from(["replace", "merge", "push", "delete"]), KEYS, KEYS), max_size=25)


def write(variables, action, target, source):
    value = variables.values
    for key in source:
        value = member(value, key)
    variables.share(source)
    value = [1] if value is MISSING else value
    try:
        getattr(variables, action)(target, *([] if action == "delete" else [value]))
    except Fault:
        return None
    return value


@given(WRITES)
def test_sharing_cannot_be_told_from_copying(writes):
    start = {"a": {"a": [{"b": 1}], "b": {}}, "b": [[2]]}
    lazy, eager = Variables(dict(start), {}), copy.deepcopy(start)
    handed_out = [(start, copy.deepcopy(start))]
    for each in writes:
        model = Variables(copy.deepcopy(eager), {})
        handed_out.append((write(lazy, *each), copy.deepcopy(write(model, *each))))
        eager = model.values
        assert lazy.values == eager
    assert all(value == snapshot for value, snapshot in handed_out)


def test_appending_does_not_copy_the_list_again():
    variables = Variables({}, {})
    variables.push(["page", "rows"], 1)
    rows = variables.values["page"]["rows"]
    variables.share(["page", "other"])
    variables.merge(["page"], {"rows": [2]})
    variables.push(["page", "rows"], 3)
    assert rows == [1, 2, 3]
