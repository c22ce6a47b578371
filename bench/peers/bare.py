"""The least that a card can cost on uvicorn: no protocol, sign-in, check or audit. Its argument is the port."""

import sys

import uvicorn
from msgspec.json import decode, encode

from bench.apps.cards import work
from toolpane.server.protocol import Http


async def app(scope, receive, send):
    request = decode((await receive())["body"])
    text, surface = work.card(**request["params"]["arguments"])
    body = encode({"id": request["id"], "result": {"content": [{"type": "text", "text": text}], "__surface": surface}})
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


options = {"access_log": False, "log_level": "error", "proxy_headers": False, "server_header": False}
uvicorn.run(app, port=int(sys.argv[1]), loop="uvloop", http=Http, lifespan="off", **options)
