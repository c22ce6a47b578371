"""A surface as an MCP elicitation form."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from toolpane import jsontext
from toolpane.errors import Refused
from toolpane.surfaces.bindings import Draft, bound_to
from toolpane.surfaces.inputs import Input
from toolpane.surfaces.text import Writer
from toolpane.surfaces.tree import Node, Tree
from toolpane.surfaces.values import flag, items, line, number, words
from toolpane.surfaces.waits import loader_spec

MAX_FIELDS = 50
MAX_CHOICES = 500

_FORMATS = {"email": "email", "url": "uri", "date": "date", "datetime": "date-time"}
_RULES = ("disabled", "options", "min", "max", "step", "required", "type", "minLength", "maxLength")
_HINTS = {
    "time": "As HH:MM.",
    "datetime-local": "As YYYY-MM-DDTHH:MM.",
    "datetime": "As YYYY-MM-DDTHH:MM:SS+HH:MM, or with Z for UTC.",
    "json": "As JSON.",
    "list": "As a JSON list.",
}


class Form(Struct, frozen=True):
    """The `message` and `requestedSchema` of an elicitation."""

    message: str
    schema: dict[str, Any]


def elicitation_form(surface: Any, *, arrays: bool = True) -> Form | None:
    """Returns the form for a surface, or None where a form could not do what the surface does.

    Without `arrays`, which MCP has had since 2025-11-25, a multiple choice is entered as text.
    """
    layout = _Layout(surface)
    return layout.form(arrays) if layout.fits else None


def answer_from_form(surface: Any, content: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Returns the component id and data model to give to `check_answer`, or raises `Refused`."""
    layout = _Layout(surface)
    if not layout.fits:
        raise Refused("This surface cannot be answered through a form. Use its link.")
    if not isinstance(content, dict):
        raise Refused("A form's content must be an object.")
    return layout.answer(content)


class _Layout:
    """The mapping from a form's properties and choices to a surface's inputs and buttons."""

    def __init__(self, surface: Any) -> None:
        tree = Tree(surface)
        self._writer = Writer(tree, markdown=False)
        self._model = model = tree.model
        inputs = self._writer.inputs
        enabled = [node for node in tree.nodes if node.kind and not node.is_disabled(model)]
        buttons = [node for node in enabled if node.kind == "Button" and node.id and node.action]
        fields = [inputs[node] for node in enabled if node in inputs and inputs[node].path]
        by_path = {field.path: field for field in reversed(fields)}
        self._drawn = {field.node for field in fields if by_path[field.path] is field}
        fields = [each for field in fields if field.node in self._drawn for each in _flattened(field, model)]
        every = (each for field in inputs.values() for each in field.walk(model, with_blank_rows=True))
        self.fits = (
            0 < len(buttons) <= MAX_CHOICES
            and len(fields) <= MAX_FIELDS
            and not any(field.is_secret(model) for field in every)
            and all(each.type(model) != "group" for field in fields for each in field.walk(model, with_blank_rows=True))
            and all(
                0 < len(f.choices(model)) <= MAX_CHOICES for f in fields if f.node.kind in ("Select", "MultiSelect")
            )
            and not any(loader_spec(node, model) for node in tree.nodes)
            # A form cannot change as it is filled in.
            and not any(bound_to(node.json[key]) in by_path for node in tree.nodes for key in node.json.keys() & _RULES)
        )
        if self.fits:
            *keys, self._choice = _distinct([*(".".join(field.path) for field in fields), "action"])
            self._fields = dict(zip(keys, fields, strict=True))
            self._buttons = dict(zip(_distinct(node.action or "" for node in buttons), buttons, strict=True))

    def form(self, arrays: bool) -> Form:
        # A Cancel button must work on an empty form, and then `check_answer` alone enforces `required`.
        strict = all(flag(node.get("validate", self._model)) for node in self._buttons.values())
        captions = self._captions()
        properties = {
            key: self._property(field, captions.get(field.node), strict, arrays) for key, field in self._fields.items()
        }
        required = [key for key, field in self._fields.items() if strict and self._is_missing(field)]
        labels = [line(node.get("label", self._model), 200) or key for key, node in self._buttons.items()]
        drawn = {*self._buttons.values(), *self._drawn, *captions.values()}
        message = self._writer.write(without=drawn) or line(self._writer.tree.surface.get("text"), 1_000)
        if len(self._buttons) > 1:
            properties[self._choice] = {"title": "Action", **_enum(list(self._buttons), labels)}
            required.append(self._choice)
        else:
            message += f"\n\nAccepting means “{labels[0]}”."
        schema = {"type": "object", "properties": properties, "required": required}
        return Form(message.strip() or "Choose an action.", schema)

    def answer(self, content: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        chosen = content.get(self._choice) if len(self._buttons) > 1 else next(iter(self._buttons))
        if not isinstance(chosen, str) or chosen not in self._buttons:
            raise Refused(f"`{self._choice}` must be one of: {line(', '.join(self._buttons), 500)}.")
        draft = Draft(self._model)
        for key, field in self._fields.items():
            if (value := content.get(key)) is not None:
                draft.write(field.path, self._entered(field, value))
        return self._buttons[chosen].id or "", draft.model

    def _entered(self, field: Input, value: Any) -> Any:
        """What the page would have sent for a property's value."""
        model, options = self._model, self._options(field)
        if isinstance(value, list):
            return [options[each][0] if isinstance(each, str) and each in options else each for each in value]
        if not isinstance(value, str):
            return value
        if value in options:
            return [options[value][0]] if field.type(model) == "choices" else options[value][0]
        if field.type(model) == "choices" and not value.lstrip().startswith("["):
            return self._entered(field, [each.strip() for each in value.split(",") if each.strip()])
        if field.type(model) == "union" and value != field.value(model):
            # There is no list of kinds to pick from, so a number or a list is taken as one where it fits.
            for inner in field.inner(value, model):
                taken, mistakes = inner.take(value, model)
                if not mistakes and not isinstance(taken, str):
                    return taken
        return value

    def _captions(self) -> dict[Node, Node]:
        """Returns the caption of each input: one that is alone in a Column with it, and below it."""
        shown = {field.node for field in self._fields.values()}
        pairs = (node.children for node in self._writer.tree.nodes if node.kind == "Column" and len(node.children) == 2)
        return {
            above: below
            for above, below in pairs
            if above in shown and below.kind == "Text" and below.get("variant", self._model) == "caption"
        }

    def _is_missing(self, field: Input) -> bool:
        return field.lacks(field.value(self._model), self._model)

    def _options(self, field: Input) -> dict[str, tuple[Any, str]]:
        options = field.choices(self._model).values()
        return dict(zip(_distinct(words(value) for value, _ in options), options, strict=True))

    def _property(self, field: Input, caption: Node | None, strict: bool, arrays: bool) -> dict[str, Any]:
        model, kind, value = self._model, field.type(self._model), field.value(self._model)
        schema: dict[str, Any]
        hint = _HINTS.get(kind)
        if kind == "boolean":
            schema = {"type": "boolean", "default": flag(value)}
        elif kind == "number" and _is_long(value, *field.limits(model)):
            schema, hint = {"type": "string", "default": words(value) or None}, "A number."
        elif kind == "choices":
            schema, hint = self._choices(field, arrays)
        elif kind == "number":
            low, high, step = field.limits(model)
            whole = step is not None and step % 1 == 0 and (low or 0) % 1 == 0
            schema = {"type": "integer" if whole else "number", "minimum": low, "maximum": high}
            schema["default"] = None if field.take(value, model)[1] else number(value)
            hint = f"In steps of {words(step)}." if step not in (None, 1) else None
        elif kind == "choice":
            options, current = self._options(field), field.chosen(value, model)
            schema = _enum(list(options), [label for _, label in options.values()])
            schema["default"] = next((key for key, option in options.items() if option is current), None)
        else:
            schema = {"type": "string", "format": _FORMATS.get(kind), "default": words(value) or None}
            for key, length in zip(("minLength", "maxLength"), field.lengths(model), strict=True):
                schema[key] = int(length) if strict and length and length > 0 and field.is_required(model) else None
        if kind == "union":
            kinds = (line(each.node.get("label", model)).lower() for each in field.inner(None, model))
            hint = f"One of: {', '.join([*self._options(field), *kinds])}. Write a list as JSON."
        notes = (
            line(field.node.get("description", model), 1_000),
            line(caption.get("content", model), 1_000) if caption else "",
            hint or line(field.node.get("placeholder", model), 200),
        )
        schema["description"] = " ".join(filter(None, notes)) or None
        mark = " (required)" if not strict and field.is_required(model) else ""
        return {"title": field.label(model) + mark} | {key: item for key, item in schema.items() if item is not None}

    def _choices(self, field: Input, arrays: bool) -> tuple[dict[str, Any], str | None]:
        """The schema of a MultiSelect, and a hint on how to fill it in."""
        model, options = self._model, self._options(field)
        ticked = [field.chosen(each, model) for each in items(field.value(model))]
        keys = [key for key, option in options.items() if option in ticked]
        if not arrays:
            hint = f"Any of these, with commas between: {line(', '.join(options), 1_000)}."
            return {"type": "string", "default": ", ".join(keys) or None}, hint
        titled = [{"const": key, "title": label} for key, (_, label) in options.items()]
        is_plain = all(key == label for key, (_, label) in options.items())
        counts = {key: int(count) for key in ("minItems", "maxItems") if (count := field.node.number(key, model))}
        each = {"type": "string", "enum": list(options)} if is_plain else {"anyOf": titled}
        return {"type": "array", "items": each, "default": keys or None} | counts, None


def _flattened(field: Input, model: Any) -> Iterator[Input]:
    """The input, or the fields of a group that is there to be filled in."""
    if field.type(model) == "group" and (field.is_required(model) or isinstance(field.value(model), dict)):
        for inner in field.inner(None, model):
            yield from _flattened(inner, model)
    else:
        yield field


def _is_long(*numbers: Any) -> bool:
    """Whether a JavaScript client would round one of the numbers."""
    known = [jsontext.exact_number(words(each).strip()) for each in numbers if number(each) is not None]
    return any(isinstance(each, str) or abs(each) >= 2**53 for each in known)


def _enum(values: list[str], labels: list[str]) -> dict[str, Any]:
    return {"type": "string", "enum": values} | ({} if labels == values else {"enumNames": labels})


def _distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, int] = {}
    for name in names:
        unique = name
        while unique in taken:
            taken[name] += 1
            unique = f"{name} ({taken[name]})"
        taken[unique] = 1
    return list(taken)
