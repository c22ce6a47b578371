"""`toolpane serve`."""

from typing import Annotated

from cyclopts import Parameter, validators

from toolpane.settings import from_environment


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 1,
    public_url: str = "",
) -> None:
    """Run the real server, where everything needs sign-in.

    Args:
        host: The address to listen on.
        port: The port to listen on.
        workers: How many processes serve requests.
        public_url: The address at which people and clients reach the server, if not its own.
    """
    from toolpane.server import serve as server

    server.serve(from_environment(public_url=public_url), host, port, workers)
