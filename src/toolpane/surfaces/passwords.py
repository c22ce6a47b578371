"""Keeps what was typed into password fields out of what is shown later."""

from collections.abc import Iterable
from typing import Any

from toolpane.surfaces.bindings import Draft, Steps, read
from toolpane.surfaces.inputs import Input, inputs
from toolpane.surfaces.tree import Tree

MASK = "••••••••"


def without_passwords(surface: Any, data_model: dict[str, Any]) -> dict[str, Any]:
    return masked(data_model, password_paths(inputs(Tree(surface)).values(), data_model), MASK)


def password_paths(fields: Iterable[Input], model: dict[str, Any]) -> set[Steps]:
    """Where the data model has a password, in a list or a group too."""
    every = (each for field in fields if field.path for each in field.walk(model))
    return {each.path for each in every if each.is_secret(model)}


def masked(model: dict[str, Any], paths: Iterable[Steps], mask: str | None) -> dict[str, Any]:
    """A copy of the data model, with the mask in place of what is filled in at each path."""
    draft = Draft(model)
    for path in paths:
        if read(model, path) not in (None, ""):
            draft.write(path, mask)
    return draft.model
