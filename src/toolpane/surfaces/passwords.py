"""Keeps what was typed into password fields out of what is shown later."""

from typing import Any

from toolpane.surfaces.bindings import Draft
from toolpane.surfaces.inputs import inputs
from toolpane.surfaces.tree import Tree

MASK = "••••••••"


def without_passwords(surface: Any, data_model: dict[str, Any]) -> dict[str, Any]:
    draft = Draft(data_model)
    for field in inputs(Tree(surface)).values():
        if field.path and field.node.get("type", data_model) == "password" and field.value(data_model):
            draft.write(field.path, MASK)
    return draft.model
