"""A scripted model: a server on loopback that speaks OpenAI's streaming chat protocol.

    with model_server() as model:
        model.script(call("show_card", title="Hello"), "There it is.")
        ...  # run Toolpane with `model.environment` among its variables
        assert model.results == ["..."]

A step of a script is one reply. It is text, a `call`, a `failure`, a function of the request that returns a step, or a
list of pieces to stream: text, calls, a `threading.Event` to wait for, `HANG_UP`, and an `Ending`.
"""

import itertools
import json
import re
import threading
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = object()


@dataclass
class Call:
    name: str
    # As the model sends them, so they need not be JSON.
    arguments: str


@dataclass
class Failure:
    status: int
    message: str
    code: str | None
    retry_after: float | None = None


@dataclass
class Ending:
    finish_reason: str | None


def call(tool, /, **arguments):
    return Call(tool, json.dumps(arguments))


def failure(status, message="It failed.", code=None, retry_after=None):
    """Only one with `retry_after` asks to be tried again."""
    return Failure(status, message, code, retry_after)


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.environment = {"TOOLPANE_MODEL": "openai-chat:scripted", "OPENAI_BASE_URL": self.url}
        self.environment["OPENAI_API_KEY"] = "sk-key-of-the-scripted-model"
        self.ids = itertools.count(1)
        self.reset()

    def reset(self):
        self.steps, self.requests = deque(), []
        # The step for a request that the script has none for.
        self.otherwise = failure(400, "The script has ended.")

    def script(self, *steps):
        self.steps.extend(steps)

    @property
    def messages(self):
        """Those of the latest request."""
        return self.requests[-1]["messages"]

    @property
    def tools(self):
        """The names of those that the latest request offered."""
        return [tool["function"]["name"] for tool in self.requests[-1].get("tools", [])]

    @property
    def results(self):
        """The tool results in the latest request."""
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    def handle_error(self, *arguments):
        pass  # a client that hangs up is part of some tests


@contextmanager
def model_server():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        step = self.server.steps.popleft() if self.server.steps else self.server.otherwise
        step = _fault(request["messages"]) or (step(request) if callable(step) else step)
        if isinstance(step, Failure):
            self._start(step.status, "application/json", step.retry_after)
            self._write(json.dumps({"error": {"message": step.message, "code": step.code}}), last=True)
        else:
            self._stream(step if isinstance(step, list) else [step])

    def _stream(self, pieces):
        self._start(200, "text/event-stream")
        calls, ending = 0, None
        for piece in pieces:
            if piece is HANG_UP:
                self.close_connection = True
                return
            if isinstance(piece, threading.Event):
                piece.wait(60)
            elif isinstance(piece, Ending):
                ending = piece
            elif isinstance(piece, Call):
                named = {"index": calls, "id": f"call_{next(self.server.ids)}", "type": "function"}
                self._send({"tool_calls": [named | {"function": {"name": piece.name, "arguments": ""}}]})
                self._send({"tool_calls": [{"index": calls, "function": {"arguments": piece.arguments}}]})
                calls += 1
            else:
                for word in re.findall(r"\S+\s*|\s+", piece):
                    self._send({"role": "assistant", "content": word})
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        self._send({}, ending.finish_reason if ending else "tool_calls" if calls else "stop", usage=usage)
        self._write("data: [DONE]\n\n", last=True)

    def _start(self, status, content_type, retry_after=None):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header(*(("retry-after", retry_after) if retry_after else ("x-should-retry", "false")))
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def _write(self, text, *, last=False):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode("ascii") + b"0\r\n\r\n" * last)

    def _send(self, delta, finish_reason=None, **more):
        chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "scripted", **more}
        chunk["choices"] = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        self._write(f"data: {json.dumps(chunk)}\n\n")

    def log_message(self, *arguments):
        pass


def _fault(messages):
    """Real providers refuse a history in which calls and results do not pair up."""
    waiting = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif waiting or message["role"] == "tool":
            return failure(400, "Each tool call must be followed by its one result.")
        else:
            waiting = [each["id"] for each in message.get("tool_calls") or []]
    return None
