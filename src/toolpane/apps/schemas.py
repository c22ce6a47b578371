"""Checks a call's arguments against a tool's input schema, and gives schemas the form in which they are listed."""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import jsonschema_rs
import msgspec
from jsonschema_rs import ValidationErrorKind as Kind

from toolpane import jsontext
from toolpane.apps.subschemas import Schema, Subschemas, member, members, with_parts
from toolpane.egress.paths import no_remote
from toolpane.errors import ToolError
from toolpane.problems import Place, Report, did_you_mean
from toolpane.surfaces.rules import is_secret

MAX_INLINED = 20_000

# Marks the text branch of a Decimal's schema. It is never listed.
DIGITS = "x-toolpane-digits"

# What Anthropic's API takes for a property's name. Other providers take no more.
_ARGUMENT_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_OBJECT_KEYWORDS = {"properties", "patternProperties", "additionalProperties"}
_ARRAY_KEYWORDS = {"items", "prefixItems"}
_CHOICE = Kind.Constant | Kind.Enum


class InputSchema:
    """A tool's input schema. Making one raises `ValueError` for a schema that is not valid."""

    def __init__(self, schema: Schema) -> None:
        schema = {"type": "object", **schema}
        self.parts = Subschemas(_with_nulls(schema))
        self._validator = jsonschema_rs.validator_for(self.parts.root, retriever=no_remote, validate_formats=False)
        self.listed = for_listing(schema)
        self.listed.setdefault("properties", {})  # OpenAI refuses a tool without it

    def accept(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A checked copy of the arguments. Raises a `ToolError` that a model can act on."""
        try:
            copy: dict[str, Any] = msgspec.to_builtins(arguments)
        except TypeError:  # they hold a `LongNumber`
            copy = arguments
        else:
            if self._validator.is_valid(copy):
                return copy
        mended: dict[str, Any] = _Mender(self.parts).mend(copy, self.parts.root)
        if self._validator.is_valid(mended):
            return mended
        faults = chain.from_iterable(map(self._explain, self._validator.iter_errors(mended)))
        raise ToolError("Invalid arguments. " + " ".join(islice(faults, 10)))

    def delivered(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The JSON that the handler gets for accepted arguments. A format that adds or drops some overrides this."""
        return arguments

    def without_blanks(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments less each optional `""` that stands where the text must be a date, a Decimal or the like."""
        mended: dict[str, Any] = _Mender(self.parts, reads_formats=True).mend(arguments, self.parts.root)
        return mended

    def _explain(self, error: jsonschema_rs.ValidationError) -> Iterator[str]:
        path = [str(step) for step in error.instance_path]
        schemas = self.parts.applying([self.parts.root])
        inside_secret = False
        for step in error.instance_path:
            schemas = self.parts.applying(members(schemas, step))
            inside_secret = inside_secret or any(map(is_secret, schemas))
        properties = {name: item for each in schemas for name, item in each.get("properties", {}).items()}
        match error.kind:
            case Kind.Required(property=name):
                expects = self._expects(properties.get(name))
                yield f"`{'.'.join([*path, name])}` is required{expects and f' ({expects})'}."
                return
            case Kind.AdditionalProperties(unexpected=[name, *_]):
                known = [each for each in properties if each != name]
                hint = did_you_mean(name, known) or f"; known: {', '.join(known) or 'none'}."
                yield f"`{'.'.join([*path, name])[:200]}` is not an argument{hint}"
                return
            case Kind.AnyOf(context=branches) | Kind.OneOfNotValid(context=branches):
                if near := [each for each in branches if not any(_rules_out(fault, error) for fault in each)]:
                    faults = min(near, key=len)
                    yield from chain.from_iterable(map(self._explain, faults))
                    return
                if any(isinstance(each.kind, _CHOICE) and _is_whole(each, error) for each in chain(*branches)):
                    message = f"expected {self._expects(schemas[0])}"
                else:
                    message = "; or ".join(_quoted(branch[0], inside_secret) for branch in branches if branch)
            case Kind.Enum(options=options):
                message = f"expected one of {jsontext.dumps(options)}"
            case _:
                message = _quoted(error, inside_secret)
        yield f"`{'.'.join(path)[:200]}`: {message}." if path else f"{message}."

    def _expects(self, schema: Any) -> str:
        return " or ".join(filter(None, map(_in_words, self.parts.alternatives(schema))))


def _in_words(schema: Schema) -> str:
    """What one branch of a union takes: its values, or else its types."""
    if "const" in schema:
        return jsontext.dumps(schema["const"])
    if "enum" in schema:
        return f"one of {jsontext.dumps(schema['enum'])}"
    kind = schema.get("type", "")
    return " or ".join(kind) if isinstance(kind, list) else str(kind)


def _is_whole(fault: jsonschema_rs.ValidationError, union: jsonschema_rs.ValidationError) -> bool:
    """Whether a branch's fault is about the union's value itself, and not a part of it."""
    return len(fault.instance_path) == len(union.instance_path)


def _rules_out(fault: jsonschema_rs.ValidationError, union: jsonschema_rs.ValidationError) -> bool:
    """Whether a branch of a union is plainly not the one that was meant: it has another type, value or tag."""
    if _is_whole(fault, union):
        return isinstance(fault.kind, Kind.Type | _CHOICE)
    return len(fault.instance_path) == len(union.instance_path) + 1 and isinstance(fault.kind, Kind.Constant)


def _quoted(error: jsonschema_rs.ValidationError, is_hidden: bool) -> str:
    """The validator's message. It quotes the value, unless that is a secret or may hold one."""
    if not is_hidden and not isinstance(error.instance, dict | list):
        return error.message if len(error.message) < 300 else "…" + error.message[-200:]
    if isinstance(error.kind, Kind.Type):
        return f"expected {' or '.join(error.kind.types)}"
    details = error.kind.as_dict()
    rule = next((f": {jsontext.dumps(details[key])}" for key in ("limit", "pattern") if key in details), "")
    return f"the value breaks `{error.kind.name}{rule}`"


class _Mender:
    """Undoes what clients do to one call's arguments: JSON sent as a string, and `null` or `""` for "left out"."""

    def __init__(self, parts: Subschemas, *, reads_formats: bool = False) -> None:
        self._parts = parts
        self._reads_formats = reads_formats
        # Each branch of a recursive union would otherwise mend all that lies below it again.
        self._done: dict[tuple[int, int], tuple[Any, Any]] = {}

    def mend(self, value: Any, schema: Any) -> Any:
        if not isinstance(value, str | dict | list | jsontext.LongNumber):
            return value
        if (key := (id(value), id(schema))) not in self._done:
            self._done[key] = value, self._mended(value, schema)
        return self._done[key][1]

    def _mended(self, value: Any, schema: Any) -> Any:
        branches = list(self._parts.alternatives(schema))
        if type(value) is str and not any(map(_allows_text, branches)):
            try:
                parsed = jsontext.decode(value, exact=True)
            except msgspec.DecodeError:
                return value
            value = value if type(parsed) is str else parsed
        if type(value) is jsontext.LongNumber:
            return _number(value, branches)
        if type(value) is not dict and type(value) is not list:
            return value
        keywords = _OBJECT_KEYWORDS if type(value) is dict else _ARRAY_KEYWORDS
        shapes = [each for each in branches if each.keys() & keywords]
        if len(branches) == 1 and len(shapes) == 1 and not shapes[0].keys() & {"allOf", "anyOf", "oneOf"}:
            return self._by_shape(value, shapes[0])
        plain = jsontext.rounded(value)
        shapes = [each for each in self._parts.applying([schema]) if each.keys() & keywords]
        if self._parts.fits(schema, plain):
            # It is valid as it stands, so only a branch that it fits has a say, and only about its numbers.
            fitting = next((each for each in shapes if self._parts.fits(each, plain)), None)
            return plain if fitting is None else self._by_shape(value, fitting)
        first = together = None
        for shape in shapes:
            alone = self._by_shape(value, shape)
            first = alone if first is None else first
            # The parts of an `allOf` each describe some of the keys.
            together = alone if together is None else self._by_shape(together, shape)
            for candidate in (alone, together):
                if self._parts.fits(schema, candidate):
                    return candidate
        return first if len(shapes) == 1 else plain

    def _by_shape(self, value: Any, shape: Schema) -> Any:
        if type(value) is list:
            return [self.mend(item, member(shape, index)) for index, item in enumerate(value)]
        mended = {}
        for key, given in value.items():
            item = self.mend(given, schema := member(shape, key))
            is_optional = schema is False or (
                key in shape.get("properties", ()) and key not in shape.get("required", ())
            )
            if not (is_optional and self._means_left_out(item, schema)):
                mended[key] = item
        return mended

    def _means_left_out(self, value: Any, schema: Any) -> bool:
        if value is None:
            return not self._parts.fits(schema, None)
        if value != "" or schema is False:
            return False
        # Where the text is free, `""` may mean "clear this field", so it arrives or is refused.
        texts = [each for each in self._parts.alternatives(schema) if _allows_text(each)]
        free = [each for each in texts if "" in each.get("enum", [each.get("const", "")])]
        return all(self._reads_formats and _has_format(each) for each in free)


def _number(number: jsontext.LongNumber, branches: list[Schema]) -> int | float | str:
    """The number with all of its digits, where the schema has a type that can hold them."""
    if any(DIGITS in each for each in branches):
        return number.digits
    if any("integer" in each.get("type", ()) for each in branches) and abs(number) >= 1:
        exact = Decimal(number.digits)
        if exact == int(exact):
            return int(exact)
        if number.is_integer() and not any("number" in each.get("type", ()) for each in branches):
            return number.digits  # rounded, it would pass for an integer
    return float(number)


def _allows_text(schema: Schema) -> bool:
    if "type" in schema:
        return "string" in schema["type"]
    options = schema.get("enum", [schema.get("const", "")])
    return any(isinstance(option, str) for option in options)


def _has_format(schema: Schema) -> bool:
    return DIGITS in schema or schema.get("format", "password") not in ("password", "textarea", "binary", "path")


def _with_nulls(schema: Any) -> Any:
    """The schema with OpenAPI's `nullable: true`, which servers made from an API list, in JSON Schema's words."""
    if not isinstance(schema, dict):
        return schema
    copy = with_parts(schema, _with_nulls)
    if copy.get("nullable") is True and isinstance(copy.get("type"), str) and copy["type"] != "null":
        copy["type"] = [copy["type"], "null"]
        if isinstance(copy.get("enum"), list) and None not in copy["enum"]:
            copy["enum"] = [*copy["enum"], None]
    return copy


def compile_schema(
    schema: Any, place: Place, report: Report, make: Callable[[Schema], InputSchema] = InputSchema
) -> InputSchema:
    """The `InputSchema` of an app's tool. An invalid one is reported and replaced, so that loading can go on."""
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        report.error(place, "a tool's input schema must be a mapping with `type: object`")
        return make({})
    try:
        compiled = make(schema)
    except jsonschema_rs.ValidationError as error:
        where = "/".join(map(str, error.instance_path))
        report.error(place, f"the input schema is not valid{where and f' at `{where}`'}: {error.message}")
    except ValueError as error:
        report.error(place, f"the input schema is not valid: {error}")
    else:
        for name in compiled.listed["properties"]:
            if not _ARGUMENT_NAME.fullmatch(name):
                allowed = "up to 64 ASCII letters, digits, `_`, `-` and `.`"
                report.warning(place, f"model providers refuse a tool with an argument named `{name}`; use {allowed}")
        return compiled
    return make({})


def for_listing(root: Schema) -> Schema:
    """The schema in the words that model providers take: above all, without `$ref`.

    A recursive reference cannot be inlined, so it stays, and the definitions stay with it.
    """
    parts = Subschemas(root)
    kept: list[str] = []
    visited = 0

    def visit(schema: Any, inside: tuple[str, ...]) -> Any:
        nonlocal visited
        if not isinstance(schema, dict):
            return schema
        if (visited := visited + 1) > MAX_INLINED:
            raise ValueError(f"with its references inlined it has over {MAX_INLINED:,} parts")
        listed = with_parts(schema, lambda part: visit(part, inside))
        if isinstance(properties := listed.get("properties"), dict):
            for name, each in properties.items():
                properties[name] = _as_property(name, each, schema["properties"][name])
        if isinstance(ref := schema.get("$ref"), str):
            if ref in inside or not isinstance(target := parts.follow(ref), dict):
                kept.append(ref)
            else:
                del listed["$ref"]
                inlined = visit(target, (*inside, ref))
                listed = _merged({k: v for k, v in inlined.items() if k not in ("$anchor", "$id")}, listed)
        return _portable(listed)

    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    listed: Schema = visit({key: root[key] for key in root if key not in definitions}, ("#",))
    return listed | visit(definitions, ("#", *kept)) if kept else listed


def output_for_listing(root: Schema) -> Schema:
    """An output schema as it is listed, and as results are held to it.

    It has no `format` or `pattern`. The TypeScript clients enforce both in their own dialect, and would throw on a time
    without an offset, or on a pattern written for Python.
    """

    def loosened(schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema
        return {key: value for key, value in with_parts(schema, loosened).items() if key not in ("format", "pattern")}

    return {"type": "object", **loosened(for_listing(_with_nulls(root)))}


def _merged(target: Schema, beside: Schema) -> Schema:
    """A reference's target, with the keywords that stood beside the reference."""
    merged = target | beside
    if "properties" in target and "properties" in beside:
        merged["properties"] = target["properties"] | beside["properties"]
    if "required" in target and "required" in beside:
        merged["required"] = list(dict.fromkeys([*target["required"], *beside["required"]]))
    return merged


def _as_property(name: str, listed: Any, written: Any) -> Any:
    """A property under its own title. A definition's title names a type, which several properties may have."""
    if not isinstance(listed, dict):
        return {} if listed is True else listed
    unions = [key for key in ("anyOf", "oneOf", "allOf") if isinstance(written.get(key), list)]
    pairs = [
        (listed, written),
        *(pair for key in unions for pair in zip(listed.get(key, ()), written[key], strict=False)),
    ]
    typed = [each for each, source in pairs if isinstance(source, dict) and "$ref" in source and "title" not in source]
    if titled := [each for each in typed if "title" in each]:
        if len(titled) == 1:  # among several types, each title tells its branch apart
            del titled[0]["title"]
            if "description" in written and titled[0] is not listed:
                titled[0].pop("description", None)
        listed.setdefault("title", name.title().replace("_", " ").strip())
    return listed


def _portable(listed: Schema) -> Schema:
    """One part of a schema, less the spellings for which a provider refuses the whole list of tools."""
    listed.pop(DIGITS, None)
    kinds = listed.get("type")
    kinds = kinds if isinstance(kinds, list) else [kinds]
    if "array" in kinds and listed.get("items", True) is True:
        listed["items"] = {"anyOf": listed["prefixItems"]} if "prefixItems" in listed else {}
    if "const" in listed and "title" not in listed and "enum" not in listed:  # with a title, it is a labelled choice
        listed["enum"] = [listed.pop("const")]
    if isinstance(listed.get("discriminator"), dict):
        del listed["discriminator"]  # it points at definitions, and each branch has its tag anyway
    default = listed.get("default")
    if (isinstance(default, float) and not math.isfinite(default)) or (default and _holds_secret(listed)):
        del listed["default"]
    is_integer = "integer" in kinds and "number" not in kinds
    for exclusive, inclusive, sign, words in (
        ("exclusiveMinimum", "minimum", 1, "Greater than"),
        ("exclusiveMaximum", "maximum", -1, "Less than"),
    ):
        bound = listed.pop(exclusive, False)
        bound = listed.get(inclusive, False) if bound is True else bound  # draft 4's spelling
        if type(bound) not in (int, float) or not -math.inf < bound < math.inf:
            continue
        if inclusive in listed and sign * listed[inclusive] > sign * bound:
            continue
        listed[inclusive] = sign * (math.floor(sign * bound) + 1) if is_integer else bound
        if not is_integer:
            note = f"{words} {str(bound).removesuffix('.0')}."
            listed["description"] = f"{listed.get('description', '')} {note}".lstrip()
    return listed


def _holds_secret(listed: Schema) -> bool:
    return any(isinstance(each, dict) and is_secret(each) for each in (listed, *listed.get("anyOf", ())))
