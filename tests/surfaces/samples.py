"""Short ways to write surfaces, and strategies for malformed ones."""

from hypothesis import strategies as st

from toolpane.surfaces.props import CATALOG


def part(id, component, **props):
    return {"id": id, "component": component, **props}


def at(path, **more):
    return {"path": path, **more}


def waiting(*components, data=None, **keys):
    """A surface that waits, with a button `go` at its end."""
    return {
        "wait_for_action": True,
        "send_data_model": True,
        "components": [*components, part("go", "Button", label="Go", action="go")],
        "data_model": data or {},
        **keys,
    }


ids = st.sampled_from(["a", "b", "c", "d", "go", "1", 1, ""])
keys = st.sampled_from(["a", "b", "0", "1", "path", "name", "value", "label", "key", "children", "default"])
scalars = (
    st.sampled_from([None, True, False, "", "true", "7.5", "password", "number", "json", "date", 10**400, 1e308])
    | st.integers(-3, 3)
    | st.text(max_size=4)
)
json = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=6
)
paths = st.sampled_from(["/a", "/b", "/a/b", "/a/0", "/a/7", "/b/-", "a", "", "/"])
values = st.fixed_dictionaries({"path": paths}, optional={"default": json}) | json
children = st.lists(ids, max_size=3)
tabs = st.lists(st.fixed_dictionaries({"children": children}) | scalars, max_size=2)


def _component(kind, depth=2):
    props = dict.fromkeys(CATALOG[kind].props, values) | {"children": children | scalars, "tabs": tabs}
    del props["id"]
    if depth:
        kinds = st.one_of(*(_component(each, depth - 1) for each in ("TextField", "FieldList", "FieldGroup", "OneOf")))
        inner = st.builds(lambda spec, key: spec | {"key": key}, kinds, keys) | scalars
        nested = {"item": inner, "fields": st.lists(inner, max_size=2), "inputs": st.lists(inner, max_size=2)}
        props |= {key: nested[key] for key in nested if key in props}
    return st.fixed_dictionaries({"id": ids, "component": st.just(kind)}, optional=props)


models = st.dictionaries(keys, json, max_size=3)
surfaces = st.builds(
    lambda components, data: waiting(*components, data=data),
    st.lists(st.one_of(*map(_component, CATALOG), json), max_size=5),
    models,
)
