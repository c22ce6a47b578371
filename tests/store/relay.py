"""A TCP relay on loopback between a worker and the throwaway PostgreSQL, which a test can break."""

import contextlib
import selectors
import socket
import threading
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Pipe)
        self.target, self.port = port, self.server_address[1]
        self.flowing, self.is_down, self.sockets = threading.Event(), False, []
        self.flowing.set()
        # The next request with these bytes gets through, and its reply does not.
        self.hang_up_after = None

    def cut(self):
        self.is_down = True
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_down = False
        self.flowing.set()


class _Pipe(BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        relay.sockets.append(client)
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", relay.target)) as server,
            selectors.DefaultSelector() as both,
        ):
            both.register(client, selectors.EVENT_READ, server)
            both.register(server, selectors.EVENT_READ, client)
            while not relay.is_down:
                for ready, _ in both.select():
                    if not (data := ready.fileobj.recv(65536)) or not relay.flowing.wait(30):
                        return
                    ready.data.sendall(data)
                    if relay.hang_up_after and relay.hang_up_after in data:
                        relay.hang_up_after = None
                        server.recv(65536)
                        return


@contextlib.contextmanager
def relay_to(port):
    with Relay(port) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
