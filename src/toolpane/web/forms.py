"""A tool's arguments as a form, for a person who runs the tool themselves."""

from typing import Any

from toolpane import jsontext, surfaces, ui
from toolpane.apps.subschemas import flattened, what_to_give


class ToolForm:
    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema: dict[str, Any] = flattened(schema) | {"title": ""}
        self._advice = what_to_give(schema)
        self.fields = {
            name: each if isinstance(each, dict) else {} for name, each in self._schema["properties"].items()
        }
        self.required = self._schema.get("required", ())

    def surface(self, initial: dict[str, Any] | None = None, **wording: Any) -> dict[str, Any]:
        if self._advice:
            wording["description"] = f"{wording.get('description', '')} {self._advice}".lstrip()
        surface: dict[str, Any] = ui.form(self._schema, initial, submit="Run", **wording)["__surface"]
        return surface

    def examples(self) -> dict[str, Any]:
        """A data model with the schema's examples. It is empty if there are none."""
        given = {name: each["examples"][0] for name, each in self.fields.items() if each.get("examples")}
        return given and self.surface(given)["data_model"]

    def arguments(self, values: dict[str, Any]) -> dict[str, Any]:
        """As a model would, this leaves out an optional argument that has its default, or is empty and has none."""
        answered = surfaces.check_answer(self.surface(), "submit", values).data_model
        defaults = surfaces.check_answer(self.surface(cancel="Cancel"), "cancel", None).data_model
        return {
            name: value
            for name, value in answered.items()
            if name in self.required or jsontext.encode(value) != jsontext.encode(defaults.get(name))
        }
