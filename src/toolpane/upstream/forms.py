"""A server's elicitation as a surface, and an answer to that surface as the server wants it."""

from collections.abc import Iterator
from typing import Any

from toolpane import jsontext, ui
from toolpane.apps.server.loader import RESUME
from toolpane.store.asks import Ask

Json = dict[str, Any]

MAX_FIELDS = 200
# The id and the action of the button that sends the form.
SUBMIT = "submit"


def question_surface(label: str, key: str, question: Json, state: Json) -> Json:
    """Make the result that asks a question. Raises `ValueError` for one that is not as MCP has it."""
    message = f"{question.get('message', '')}\n\n{question.get('url', '')}".strip()
    try:
        fields = {name: schema for name, schema, _, _ in _fields(question)}
        if len(fields) > MAX_FIELDS:
            raise ValueError(f"it has over {MAX_FIELDS} fields")
        shown = ui.form(
            {"type": "object", "properties": fields, "required": _schema(question).get("required", [])},
            title=f"{label} asks",
            description=message,
            submit="Done" if "url" in question else "Send",
            cancel="Decline",
            surface_id=key,
            on_action=RESUME,
            state=jsontext.rounded(state | {"elicitation": question}),
        )
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError("its schema is not valid") from error
    return shown


def question_of(ask: Ask) -> Json | None:
    """Give the parameters of the server's `elicitation/create` that an ask stands for, if it stands for one."""
    return ask.state.get("elicitation") if ask.on_action == RESUME and isinstance(ask.state, dict) else None


def response_to(question: Json, action: str, data_model: Json) -> Json:
    """Make the `ElicitResult` for a press of one of the surface's buttons."""
    if action != SUBMIT:
        return {"action": "decline"}
    content: Json = {}
    for field, schema, name, option in _fields(question):
        value = data_model.get(field)
        if option is not None:
            content.setdefault(name, []).extend([option] if value is True else [])
        elif value is not None:
            content[name] = int(value) if schema.get("type") == "integer" and isinstance(value, float) else value
    return {"action": "accept"} if "url" in question else {"action": "accept", "content": content}


def data_model_of(question: Json, content: Json) -> Json:
    """Fill in the surface from what a client's own prompt for the question has collected."""
    data_model = {}
    for field, schema, name, option in _fields(question):
        if option is not None and isinstance(content.get(name), list):
            data_model[field] = option in content[name]
        elif (value := content.get(field, schema.get("default"))) is not None:
            data_model[field] = value
    return data_model


def _schema(question: Json) -> Json:
    schema: Json = jsontext.rounded(question.get("requestedSchema") or {})
    return schema


def _fields(question: Json) -> Iterator[tuple[str, Json, str, Any]]:
    """Give each input's key and schema, the property that it fills, and for a tick box the choice that it adds."""
    for name, schema in _schema(question).get("properties", {}).items():
        if schema.get("type") == "array" and (options := _options(schema.get("items", {}))):
            for index, (value, label) in enumerate(options):
                box = {"type": "boolean", "title": f"{schema.get('title') or name}: {label}"}
                yield f"{name} ({index + 1})", box | {"default": value in schema.get("default", ())}, name, value
        elif "enumNames" in schema:
            choices = [{"const": value, "title": label} for value, label in _options(schema)]
            yield name, {key: each for key, each in schema.items() if key != "enum"} | {"oneOf": choices}, name, None
        else:
            yield name, schema, name, None


def _options(schema: Json) -> list[tuple[Any, Any]]:
    if "enum" in schema:
        return list(zip(schema["enum"], schema.get("enumNames") or schema["enum"], strict=False))
    return [
        (each["const"], each.get("title", each["const"])) for each in schema.get("anyOf") or schema.get("oneOf") or ()
    ]
