"""JSON-RPC messages, as far as this server reads them."""

from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from toolpane import jsontext
from toolpane.apps.upstream import LEGACY as LEGACY
from toolpane.apps.upstream import MODERN as MODERN

MAX_BATCH = 50
# What a caller is shown depends on who they are, and an admin can change it at any time.
UNCACHED = {"ttlMs": 0, "cacheScope": "private"}

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

Id = int | str


class Meta(Struct, gc=False):
    version: str | None = field(default=None, name="io.modelcontextprotocol/protocolVersion")
    capabilities: dict[str, Any] | None = field(default=None, name="io.modelcontextprotocol/clientCapabilities")
    progress_token: Id | float | None = field(default=None, name="progressToken")


class Params(Struct, rename="camel", gc=False):
    meta: Meta | None = field(default=None, name="_meta")
    name: str | None = None
    arguments: dict[str, Any] | str | None = None
    uri: str | None = None
    protocol_version: str | None = None
    capabilities: dict[str, Any] | None = None
    request_id: Id | None = None
    notifications: dict[str, Any] | None = None
    request_state: str | None = None
    input_responses: dict[str, Any] | None = None


class Message(Struct, gc=False):
    """A request, a notification (it has no id), or the client's response to a request (it has no method)."""

    jsonrpc: Literal["2.0"]
    id: Id | UnsetType = UNSET
    method: str | None = None
    params: Params | None = None
    result: Any = UNSET
    error: Any = UNSET
    # The message as it was sent. `parse` sets it, whatever a client has put there.
    source: bytes = field(default=b"", name="toolpane/source")


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 400, data: Any = None, id: Id | None = None):
        self.code = code
        self.message = message
        self.status = status
        self.data = data
        self.id = id

    def reply(self, id: Id | UnsetType = UNSET) -> bytes:
        error = {"code": self.code, "message": self.message} | ({"data": self.data} if self.data is not None else {})
        return jsontext.encode({"jsonrpc": "2.0", "id": self.id if id is UNSET else id, "error": error})

    def owed(self) -> bytes:
        """The reply, if JSON-RPC calls for one. HTTP has a status to refuse with, but a batch and stdio do not."""
        return self.reply()


class Unanswerable(RpcError):
    """A fault in a notification or a response. To reply could start an exchange of errors that never ends."""

    def owed(self) -> bytes:
        return b""


_decode = msgspec.json.Decoder(Message, float_hook=jsontext.read_number).decode


def parse(data: bytes) -> Message | list[Message | RpcError]:
    """One message, or the batch that only 2025-03-26 has."""
    try:
        if not jsontext.may_be_deep(data) and (message := _decode(data)).method is not None:
            message.source = data
            return _with_plain_answers(message) if message.params and message.params.input_responses else message
    except (msgspec.DecodeError, UnicodeError):
        pass  # the slower reading below says what is wrong
    try:
        value = jsontext.decode(data, exact=True)
    except msgspec.DecodeError as error:
        raise RpcError(PARSE_ERROR, f"Parse error: {error}") from None
    if isinstance(value, list):
        if not 0 < len(value) <= MAX_BATCH:
            raise RpcError(INVALID_REQUEST, f"Invalid request: a batch holds 1 to {MAX_BATCH} messages")
        return [_converted(each) for each in value]
    if isinstance(converted := _converted(value), RpcError):
        raise converted
    return converted


def _converted(value: Any) -> Message | RpcError:
    id = value.get("id") if isinstance(value, dict) and type(value.get("id")) in (int, str) else None
    try:
        message = msgspec.convert(value, Message)
    except msgspec.ValidationError as error:
        if "`$.params" in str(error):
            return (RpcError if "id" in value else Unanswerable)(INVALID_PARAMS, f"Invalid params: {error}", id=id)
        is_response = isinstance(value, dict) and "method" not in value and ("error" in value or "result" in value)
        return (Unanswerable if is_response else RpcError)(INVALID_REQUEST, f"Invalid request: {error}", id=id)
    if message.method is None and message.result is UNSET and message.error is UNSET:
        return RpcError(INVALID_REQUEST, "Invalid request: `method` is missing", id=id)
    message.source = jsontext.encode(value)
    return _with_plain_answers(message)


def _with_plain_answers(message: Message) -> Message:
    """Only a tool's arguments may hold a `LongNumber`."""
    if message.result is not UNSET:
        message.result = jsontext.entered(message.result)
    if message.params:
        message.params.input_responses = jsontext.entered(message.params.input_responses)
    return message


def notification(method: str, params: dict[str, Any]) -> bytes:
    return jsontext.encode({"jsonrpc": "2.0", "method": method, "params": params})


def unknown_method(message: Message) -> RpcError:
    return RpcError(METHOD_NOT_FOUND, f"Method not found: {str(message.method)[:100]}", status=404)


def unsupported_version(requested: str) -> RpcError:
    data = {"supported": [MODERN, *LEGACY], "requested": requested[:100]}
    return RpcError(UNSUPPORTED_VERSION, "Unsupported protocol version", data=data)
