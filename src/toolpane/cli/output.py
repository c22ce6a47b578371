"""How commands print data."""

from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from toolpane import jsontext

AsJson = Annotated[bool, Parameter(name="--json", help="Print JSON.")]


def print_json(value: Any) -> None:
    print(msgspec.json.format(jsontext.dumps(value)))
