"""A form from a pydantic model, a dataclass or a JSON Schema, and the same form again with its errors."""

from collections.abc import Mapping
from typing import Any, Unpack

from toolpane.surfaces.bindings import Steps, member, pointer, steps
from toolpane.surfaces.catalog import Alert, Button, Card, Row, Text
from toolpane.surfaces.inputs import inputs
from toolpane.surfaces.passwords import masked, password_paths
from toolpane.surfaces.tree import Tree
from toolpane.ui.fields import Source
from toolpane.ui.records import label, plain, record
from toolpane.ui.results import Asked, Result, bind, show
from toolpane.ui.shapes import branches, schema_of

_ALERT = "form-error"


def form(
    source: Any,
    initial: Any = None,
    *,
    title: str | None = None,
    description: str | None = None,
    error: str | Mapping[str, str] | None = None,
    submit: str = "Submit",
    cancel: str | None = None,
    **options: Unpack[Asked],
) -> Result:
    """Returns a form for a model, a dataclass, an instance of either, or a JSON Schema.

    The answer's `dataModel` has the fields at its top level. Its action is `submit` or `cancel`.
    To ask again, pass that `dataModel` as `initial`, and as `error` a message, or one for each field at fault.
    """
    if not isinstance(source, Mapping | type):
        source, initial = type(source), _as_input(source) | _as_input(initial or {})
    is_model = not isinstance(source, Mapping)
    schema = schema_of(source) if is_model else source
    shape = branches(schema, schema)[0]
    values = plain(_as_input(initial or {}))
    fields = Source(schema, is_model=is_model).fields(shape, (shape,))
    starts = {key: field.start(values.get(key, ...)) for key, field in fields.items()}
    buttons = Row(
        Button(submit, action="submit", variant="primary", id="submit"),
        Button(cancel, action="cancel", validate=False, id="cancel") if cancel else None,
    )
    card = Card(
        Text(description) if description else None,
        *(field.component(bind(pointer([key])), starts[key]) for key, field in fields.items()),
        buttons,
        title=title or label(shape.get("title", "")) or None,
    )
    data = {key: fields[key].shown(start) for key, start in starts.items() if start is not ...}
    options.setdefault("surface_id", "form")
    result = show(card, data=data, send_data=True, **options)
    if is_model and options.get("on_action"):
        result["__surface"]["model"] = getattr(source, "model_config", {}).get("title") or source.__name__
    if error:
        errors = {"": error} if isinstance(error, str) else {key and bind(key)["path"]: error[key] for key in error}
        result["__surface"] = _with_errors(result["__surface"], errors)
    return result


def sent_back(surface: dict[str, Any], button: str, data_model: dict[str, Any], error: Exception) -> Result | None:
    """Returns the surface of a submitted form again, if the error is its own model's refusal of the answer."""
    from pydantic import ValidationError

    if not isinstance(error, ValidationError) or error.title != surface.get("model") or button != "submit":
        return None
    errors: dict[str, str] = {}
    for each in error.errors(include_url=False):
        message = str(each["ctx"]["error"]) if each["type"] in ("value_error", "assertion_error") else each["msg"]
        at = pointer(_path_to(each["loc"], data_model, is_missing=each["type"] == "missing"))
        errors[at] = f"{errors[at]} {message}" if errors.get(at, message) != message else message
    kept = masked(data_model, password_paths(inputs(Tree(surface)).values(), data_model), None)
    return _with_errors(surface | {"data_model": plain(kept)}, errors)


def _path_to(location: tuple[int | str, ...], value: Any, *, is_missing: bool) -> Steps:
    """The steps of an error's location that are in the answer. The others name the members of a union."""
    path: Steps = ()
    for at, step in enumerate(map(str, location), 1):
        if (found := member(value, step, ...)) is not ... or not path or (is_missing and at == len(location)):
            path, value = (*path, step), found
    return path


def _with_errors(surface: dict[str, Any], errors: dict[str, str]) -> dict[str, Any]:
    """A form's surface with `errors`, which an Alert above the fields sums up for clients that show only text."""
    tree = Tree(surface)
    labels = {each.path: each.label(tree.model) for field in inputs(tree).values() for each in field.walk(tree.model)}
    lines = [f"{labels[path]}: {text}" if (path := steps(at)) in labels else text for at, text in errors.items()]
    alert = Alert("\n".join(lines), variant="error", id=_ALERT).json
    card, *rest = (each for each in surface["components"] if each["id"] != _ALERT)
    children = [id for id in card["children"] if id != _ALERT]
    children.insert(tree.by_id[children[0]].kind == "Text", _ALERT)
    return surface | {"components": [card | {"children": children}, *rest, alert], "errors": errors}


def _as_input(value: Any) -> dict[str, Any]:
    renamed: dict[str, Any] = _renamed(value, record(value))
    return renamed


def _renamed(value: Any, written: Any) -> Any:
    """Returns a dumped value with each field under the name that its model reads, not the one it writes."""
    if isinstance(value, list | tuple) and isinstance(written, list | tuple) and len(value) == len(written):
        return list(map(_renamed, value, written))
    if isinstance(value, dict) and written is value:
        return {key: _renamed(item, item) for key, item in value.items()}
    if not (fields := getattr(type(value), "model_fields", None)):
        return written
    if not isinstance(written := value.model_dump(mode="json", by_alias=True) if written is value else written, dict):
        return written
    found = {}
    for name, field in fields.items():
        if (key := field.serialization_alias or name) in written:
            read_as = field.validation_alias if isinstance(field.validation_alias, str) else name
            found[read_as] = _renamed(getattr(value, name), written[key])
    return found
