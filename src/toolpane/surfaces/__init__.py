"""Surfaces: what a tool shows, and what a person may answer.

A surface is plain JSON, as authored. It may be malformed in any way, and is read as the renderer reads it.
"""

from toolpane.surfaces.answers import Answer, InvalidAnswer, check_answer, is_same
from toolpane.surfaces.catalog import CATALOG_ID
from toolpane.surfaces.elicitation import Form, answer_from_form, elicitation_form
from toolpane.surfaces.review import Flaw, flaws
from toolpane.surfaces.schema import json_schema
from toolpane.surfaces.text import as_text, title
from toolpane.surfaces.tree import MAX_COMPONENTS
from toolpane.surfaces.waits import LoaderSpec, loaders
