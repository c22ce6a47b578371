"""Reads an automation's YAML into its syntax tree, and reports every problem at its line."""

import ast
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from msgspec import Struct

from toolpane.automations.errors import Malformed
from toolpane.automations.host import Function
from toolpane.automations.language import syntax
from toolpane.automations.language.parser import is_unclosed, parse_expression, parse_path, parse_template
from toolpane.automations.language.syntax import Constant, Instruction, Items, Node, Pairs, Path, walk
from toolpane.automations.runtime.fetch import RELATIVE_URL, fetch
from toolpane.automations.runtime.host_calls import SECRET_FUNCTIONS, emit, run_code, run_secrets, wait
from toolpane.automations.runtime.scopes import SCOPES, needs_loading, read_refusal, write_refusal
from toolpane.documents import Mapping, Sequence
from toolpane.problems import Place, Report, did_you_mean

# For each instruction that takes a mapping: the keys that it needs, and those that it may have.
_KEYS = {
    "set": ("name", "value type lifespan"),
    "delete": ("name", ""),
    "repeat": ("do", "on until batch"),
    "break": ("", "scope payload"),
    "try": ("do", "catch"),
    "runWorkflow": ("workflow", "parameters output wait"),
    "fetch": ("url", "method headers query body multipart auth outputMode stream emitErrors timeout output"),
    "emit": ("event", "payload target options private"),
    "wait": ("", "oneOf timeout output"),
    "run": ("module function", "parameters output onError"),
}
_ACTS = {"fetch": fetch, "emit": emit, "wait": wait, "run": run_secrets}
_UNSUPPORTED_SETTINGS = {"fetch": ["stream", "auth.awsv4", "auth.prismeai"], "emit": ["target.userTopic"]}
_UNSUPPORTED = ["rateLimit", "auth", "createUserTopic", "joinUserTopic"]
_KEYWORDS = [*_KEYS, "conditions", "all", "comment", *_UNSUPPORTED]
_STREAMING = {"chunk", "sseKeepAlive"}


class _Mistake(Exception):
    """Raised with a place and a message, to give up on one instruction."""


class Reader(Struct):
    """Reads the instructions and values of one workspace's automations."""

    _report: Report
    _slugs: Collection[str]
    _secret_settings: Collection[str]
    # The functions of each import of Custom Code, by the import's slug.
    _code: dict[str, dict[str, Function]]
    _loops: int = 0

    def body(self, parent: Mapping, key: str) -> list[Instruction]:
        items = parent.get(key)
        if not isinstance(items, Sequence):
            if items is not None:
                self._report.error(parent.at(key), f"`{key}` must hold a list of instructions, each after `- `")
            return []
        body = []
        for item, place in zip(items, items.places, strict=True):
            try:
                body.append(self._instruction(item, place))
            except _Mistake as mistake:
                self._report.error(*mistake.args)
        return [instruction for instruction in body if instruction]

    def value(self, value: Any, place: Place) -> Node:
        if isinstance(value, Mapping):
            return self._pairs(value, list(value))
        if isinstance(value, Sequence):
            return Items(list(map(self.value, value, value.places)))
        if not isinstance(value, str):
            return Constant(value)
        if is_unclosed(value):
            self._report.warning(place, "a `{{` or `{%` is never closed, so it stays as text")
        return self._parsed(parse_template, value, place)

    def _pairs(self, mapping: Mapping, keys: list[str]) -> Node:
        return Pairs([(self.value(key, mapping.at(key)), self._field(mapping, key)) for key in keys])

    def _field(self, fields: Mapping, key: str) -> Node:
        return self.value(fields.get(key), fields.at(key))

    def _optional(self, fields: Mapping, key: str) -> Node | None:
        return None if fields.get(key) is None else self._field(fields, key)

    def _parsed(self, parse: Callable[[str], Node], source: str, place: Place) -> Node:
        try:
            node = parse(source)
        except Malformed as error:
            self._report.error(place, str(error))
            return Path([Constant("")], source)
        self._check_reads(node, place)
        return node

    def _check_reads(self, node: Node, place: Place) -> None:
        for path in walk(node):
            if isinstance(path, Path) and (refusal := read_refusal(path)):
                path.refusal = refusal
                self._warn_of(place, refusal)
            elif isinstance(path, Path):
                path.stored = needs_loading(path, self._secret_settings)

    def _warn_of(self, place: Place, reason: str) -> None:
        self._report.warning(place, f"{reason}; a call that gets here fails")

    def _unsupported(self, place: Place, keyword: str, reason: str, *, effect: bool = True) -> Instruction:
        self._warn_of(place, reason)
        return syntax.Unsupported(place, keyword, reason, effect)

    def _instruction(self, item: Any, place: Place) -> Instruction | None:
        if not isinstance(item, Mapping) or not item:
            raise _Mistake(place, "an instruction is a name and its settings, like `- break: {}`")
        keyword, *others = [key for key in item if key != "comment"] or ["comment"]
        if others:
            fix = f"indent it under `{keyword}`, or start a new instruction with `- `"
            raise _Mistake(item.at(others[0]), f"`{others[0]}` stands beside `{keyword}`; {fix}")
        if keyword == "comment":
            return None
        if keyword == "all":
            branches = item["all"]
            is_nested = isinstance(branches, Mapping) and "do" in branches
            return syntax.All(place, keyword, self.body(branches, "do") if is_nested else self.body(item, "all"))
        if keyword in _UNSUPPORTED:
            return self._unsupported(place, keyword, f"`{keyword}` is not supported")
        if keyword not in _KEYWORDS and (keyword in self._slugs or "." not in keyword):
            return self._call_by_slug(item, place, keyword)
        if keyword not in _KEYWORDS:
            app, _, action = keyword.rpartition(".")
            if app in self._code and action in ("run", "run function"):
                return self._custom_code(self._fields(item, keyword), place, keyword, self._code[app])
            return self._unsupported(place, keyword, f"the imported app `{app}` is not supported")
        fields = self._fields(item, keyword)
        if keyword in _ACTS:
            return self._host_call(fields, place, keyword)
        match keyword:
            case "set":
                return self._set(fields, place)
            case "delete":
                target = self._target(fields, "name")
                return self._refused(place, keyword, target, "delete") or syntax.Delete(place, keyword, target)
            case "conditions":
                return self._conditions(fields, place)
            case "repeat":
                return self._repeat(fields, place)
            case "break":
                return self._break(fields, place)
            case "try":
                return syntax.Try(place, keyword, self.body(fields, "do"), self.body(fields, "catch"))
        return self._run_workflow(fields, place)

    def _fields(self, item: Mapping, keyword: str) -> Mapping:
        fields = Mapping(item.place) if item[keyword] is None else item[keyword]
        if not isinstance(fields, Mapping):
            raise _Mistake(item.place, f"`{keyword}` must hold a mapping of `key: value` lines")
        if keyword in _KEYS:
            needed, optional = map(str.split, _KEYS[keyword])
            for key in fields.keys() - {*needed, *optional}:
                hint = did_you_mean(key, needed + optional)
                self._report.warning(fields.at(key), f"`{keyword}` ignores `{key}`{hint}")
            if lacking := [key for key in needed if key not in fields]:
                raise _Mistake(item.place, f"`{keyword}` needs `{lacking[0]}`")
        return fields

    def _choice(self, fields: Mapping, key: str, options: list[str]) -> Any:
        choice = fields.get(key) or options[0]
        if choice not in options:
            hint = did_you_mean(str(choice), options)
            raise _Mistake(fields.at(key), f"`{key}` must be one of {', '.join(options)}{hint}")
        return choice

    def _target(self, fields: Mapping, key: str, suffix: str = "") -> Path:
        if not isinstance(name := fields[key], str):
            raise _Mistake(fields.at(key), f"`{key}` must be the name of a variable")
        try:
            target = parse_path(name.removesuffix(suffix))
        except Malformed as error:
            raise _Mistake(fields.at(key), str(error)) from None
        self._check_reads(Items(target.keys), fields.at(key))
        target.stored = len(target.keys) > 1 and needs_loading(target, ())
        return target

    def _assignment(self, fields: Mapping, key: str, place: Place, value: Node, mode: Any = "replace") -> syntax.Set:
        target = self._target(fields, key, "[]")
        if fields[key].endswith("[]"):
            mode = "push"
        elif target.names == ["$http"]:
            mode = "merge"  # A status and headers are often set one after the other.
        return syntax.Set(place, "set", target, value, mode)

    def _refused(self, place: Place, keyword: str, target: Path, mode: str) -> Instruction | None:
        reason = write_refusal(target.names, mode)
        return self._unsupported(place, keyword, reason) if reason else None

    def _set(self, fields: Mapping, place: Place) -> Instruction:
        mode = self._choice(fields, "type", ["replace", "merge", "push"])
        if "value" not in fields:
            raise _Mistake(place, "`set` needs `value`")
        written = self._assignment(fields, "name", place, self._field(fields, "value"), mode)
        if refused := self._refused(place, "set", written.target, written.mode):
            return refused
        written.lifespan = self._optional(fields, "lifespan")
        root, *keys = written.target.names
        if root == "$http" and _STREAMING & set(keys[:1] or _keys_of(fields["value"])):
            return self._unsupported(place, "set", "streaming through `$http` is not supported", effect=False)
        return written

    def _conditions(self, fields: Mapping, place: Place) -> Instruction:
        branches = []
        for key in sorted(fields, key=lambda key: key == "default"):
            test = Constant(True) if key == "default" else self._parsed(parse_expression, key, fields.at(key))
            branches.append(syntax.Branch(fields.at(key), test, self.body(fields, key)))
        return syntax.Conditions(place, "conditions", branches)

    def _repeat(self, fields: Mapping, place: Place) -> Instruction:
        on, until = self._optional(fields, "on"), fields.get("until")
        if on is None and until is None:
            self._report.error(place, "`repeat` needs `on` (a list) or `until` (a count or a condition)")
        if isinstance(until, str):
            until = self._parsed(parse_expression, until, fields.at("until"))
        else:
            until = self._optional(fields, "until")
        self._loops += 1
        body = self.body(fields, "do")
        self._loops -= 1
        return syntax.Repeat(place, "repeat", on, until, self._optional(fields, "batch"), body)

    def _break(self, fields: Mapping, place: Place) -> Instruction:
        scope = self._choice(fields, "scope", ["automation", "repeat", "all"])
        if scope == "repeat" and not self._loops:
            self._report.warning(place, "this `break` is in no `repeat`, so it ends the automation")
            scope = "automation"
        return syntax.Break(place, "break", scope, self._optional(fields, "payload"))

    def _call_by_slug(self, item: Mapping, place: Place, slug: str) -> Instruction:
        if slug not in self._slugs:
            hint = did_you_mean(slug, [*self._slugs, *_KEYWORDS])
            raise _Mistake(place, f"no instruction or automation `{slug}`{hint}")
        if isinstance(item[slug], str):
            return syntax.Call(place, slug, Constant(slug), self._field(item, slug), None)
        fields = self._fields(item, slug)
        parameters = self._pairs(fields, [key for key in fields if key != "output"])
        return self._call(fields, syntax.Call(place, slug, Constant(slug), parameters, None), fields)

    def _run_workflow(self, fields: Mapping, place: Place) -> Instruction:
        slug = self._field(fields, "workflow")
        if isinstance(slug, Constant) and (name := str(slug.value)) not in self._slugs:
            if "." in name:
                reason = f"the imported app `{name.rpartition('.')[0]}` is not supported"
                return self._unsupported(place, "runWorkflow", reason)
            raise _Mistake(fields.at("workflow"), f"no automation `{name}`{did_you_mean(name, self._slugs)}")
        if not isinstance(waits := fields.get("wait"), bool | None):
            raise _Mistake(fields.at("wait"), "`wait` must be `true` or `false`")
        call = syntax.Call(place, "runWorkflow", slug, self._field(fields, "parameters"), None, waits is not False)
        return self._call(fields, call, fields.get("parameters"))

    def _call(self, fields: Mapping, call: syntax.Call, parameters: Any) -> Instruction:
        for name in SCOPES.intersection(_keys_of(parameters)):
            message = f"`{{{{{name}}}}}` always reads the scope, never this parameter; rename it"
            self._report.warning(parameters.at(name), message)
        return self._with_output(fields, call)

    def _with_output(self, fields: Mapping, call: syntax.Call | syntax.HostCall) -> Instruction:
        if not fields.get("output"):
            return call
        call.output = self._assignment(fields, "output", call.place, Constant(None))
        return self._refused(call.place, call.keyword, call.output.target, call.output.mode) or call

    def _host_call(self, fields: Mapping, place: Place, keyword: str) -> Instruction:
        if reason := _refusal(keyword, fields):
            return self._unsupported(place, keyword, reason)
        function = self._choice(fields, "function", SECRET_FUNCTIONS) if keyword == "run" else None
        is_read = keyword == "wait" or function == "get"
        settings = self._pairs(fields, [key for key in fields if key != "output" and fields[key] is not None])
        call = syntax.HostCall(place, keyword, _ACTS[keyword], settings, not is_read, on_error=self._on_error(fields))
        return self._with_output(fields, call)

    def _on_error(self, fields: Mapping) -> Any:
        return self._choice(fields, "onError", ["break", "throw", "emit", "continue"])

    def _custom_code(self, fields: Mapping, place: Place, keyword: str, functions: dict[str, Function]) -> Instruction:
        # Code is never interpolated, so no value can become part of it.
        if isinstance(source := fields.get("code"), str):
            parameters = dict.fromkeys(_keys_of(fields.get("parameters")))
            inline = Function("code", fields.at("code"), fields.get("language") or "python", source, parameters)
            functions = {"code": read_function(inline, self._report)}
        elif not fields.get("function"):
            raise _Mistake(place, f"`{keyword}` needs `function` or `code`")
        name = Constant("code") if isinstance(source, str) else self._field(fields, "function")
        if isinstance(name, Constant):
            if (function := functions.get(str(name.value))) is None:
                reason = f"no function `{name.value}` in `imports/`{did_you_mean(str(name.value), functions)}"
                return self._unsupported(place, keyword, reason)
            if function.refusal:
                return self._unsupported(place, keyword, function.refusal)
            functions = {function.name: function}
        settings = Pairs([(Constant("function"), name), (Constant("parameters"), self._field(fields, "parameters"))])
        call = syntax.HostCall(
            place, keyword, partial(run_code, functions), settings, True, on_error=self._on_error(fields)
        )
        call.code = "\n".join(each.source for each in functions.values())
        return self._with_output(fields, call)


def read_function(function: Function, report: Report) -> Function:
    """Return a function of Custom Code, compiled if it is Python."""
    if function.language != "python":
        return function
    names = dict.fromkeys([*function.parameters, "payload"])
    module = ast.parse("def function(): pass")
    definition = module.body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.args.args = [ast.arg(name) for name in names]
    try:
        # The body is set as a tree, since indenting its text would change its strings.
        definition.body = ast.parse(function.source).body or definition.body
        function.compiled = compile(ast.fix_missing_locations(module), f"<{function.name}>", "exec")
    except (SyntaxError, ValueError) as error:
        where = f", on line {error.lineno} of its code" if isinstance(error, SyntaxError) else ""
        report.error(function.place, f"`{function.name}` is not valid Python{where}: {getattr(error, 'msg', error)}")
    return function


def _refusal(keyword: str, fields: Mapping) -> str | None:
    for path in _UNSUPPORTED_SETTINGS.get(keyword, ()):
        key, _, inner = path.partition(".")
        if fields.get(key) and (not inner or inner in _keys_of(fields[key])):
            return f"`{path}` of `{keyword}` is not supported"
    if keyword == "run" and fields["module"] != "secrets":
        return f"the module `{fields['module']}` is not supported"
    is_relative = keyword == "fetch" and str(fields["url"]).startswith(("/", "{{global.apiUrl", "{{global.endpoints"))
    return RELATIVE_URL if is_relative else None


def _keys_of(value: Any) -> Collection[str]:
    return value if isinstance(value, Mapping) else ()
