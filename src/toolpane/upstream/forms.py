"""A server's elicitation as a surface, and an answer to that surface as the server wants it."""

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
        fields, required = _fields(question), question.get("requestedSchema", {}).get("required", [])
        if len(fields) > MAX_FIELDS:
            raise ValueError(f"it has over {MAX_FIELDS} fields")
        shown = ui.form(
            {"type": "object", "properties": fields, "required": required},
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
    content = {name: value for name in _fields(question) if (value := data_model.get(name)) is not None}
    return {"action": "accept"} if "url" in question else {"action": "accept", "content": content}


def data_model_of(question: Json, content: Json) -> Json:
    """Fill in the surface from what a client's own prompt for the question has collected."""
    values = {name: content.get(name, schema.get("default")) for name, schema in _fields(question).items()}
    return {name: value for name, value in values.items() if value is not None}


def _fields(question: Json) -> Json:
    """Give the schema of each field, with the `enumNames` of 2025-06-18 in JSON Schema's own words."""
    fields: Json = jsontext.rounded(question.get("requestedSchema", {}).get("properties", {}))
    for schema in fields.values():
        if "enumNames" in schema:
            options = zip(schema.pop("enum"), schema.pop("enumNames"), strict=True)
            schema["oneOf"] = [{"const": value, "title": label} for value, label in options]
    return fields
