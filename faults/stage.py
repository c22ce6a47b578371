"""The servers of a run, all on loopback: nodes, their database, nginx in front, and a scripted model."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import psutil

from tests.agents.model import call, model_server
from tests.people import MEMBER, Organisation
from tests.postgres import Cluster, hand_to_postgres, settings_of, use
from tests.servers import BareClient, Server, eventually, free_port
from tests.sites.setup import Setup
from toolpane import agents

LEASE_SECONDS = 3

_NGINX = """
daemon off; master_process off; pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream toolpane {{ {servers} keepalive 32; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://toolpane;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header Host $http_host;
            proxy_set_header X-Request-Id $request_id;
            proxy_buffering off;
        }}
    }}
}}
"""


def nginx():
    return shutil.which("nginx", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))


class Stage:
    """On PostgreSQL, two nodes that share no folder. On SQLite, one node with two workers."""

    def __init__(self, stack, database, *, small_disk=False):
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolpane-faults-")))
        self.folder.chmod(0o755)
        self.ledger, self.url = self.folder / "ledger", f"http://127.0.0.1:{free_port()}"
        self.ledger.touch()
        data = self.folder / "data"
        self.disk = (
            self._mount(data / "server" if database == "sqlite" else self.folder / "disk") if small_disk else None
        )
        self.cluster = self._start_postgres(data) if database == "postgres" else None
        self.setup = Setup(data)
        self._arrange()
        self.nodes = self._start_nodes(data)
        self.http = stack.enter_context(httpx2.Client(base_url=self.url, timeout=60, trust_env=False, verify=False))
        self._start_nginx()
        self.organisation = Organisation(self.setup, self, stack)

    def client(self, token=None):
        return BareClient(self.http, "/mcp/ledger", token or self.token, {})

    def workers(self):
        """The processes that serve. On SQLite, those that have got as far as opening it."""
        return [each for node in self.nodes for each in node.workers() if self.cluster or _has_sqlite_open(each)]

    def _mount(self, folder):
        folder.mkdir(parents=True)
        if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]).returncode:
            sys.exit("The run with a full disk mounts a tmpfs, so it needs Linux and root.")
        self._stack.callback(subprocess.run, ["umount", folder], check=True)
        return folder

    def _start_postgres(self, data):
        self._stack.callback((cluster := Cluster()).remove)
        cluster.create(fsync=True)
        if self.disk:
            cluster.execute(f"CREATE TABLESPACE small LOCATION '{hand_to_postgres(self.disk)}'")
        cluster.attach(data, "TABLESPACE small" if self.disk else "")
        return cluster

    def _arrange(self):
        async def add_agent(core):
            definition = {"name": "Clerk", "capabilities": [{"app": "ledger", "confirm": False}]}
            return (
                await agents.save_agent(core, await agents.caller_in(core.access, self.site_id, user_id), definition)
            ).id

        self.site_id = self.setup.site("acme").id
        user_id = self.setup.user(MEMBER, "acme")
        self.setup.install(Path(__file__).parent / "app", "acme", expose=True)
        self.token = self.setup.token(MEMBER, "acme", "ledger")
        self.agent_id = self.setup.run(add_agent)

    def _start_nodes(self, data):
        model = self._stack.enter_context(model_server())
        model.otherwise, model.requests = _reply, deque(maxlen=1)
        os.environ.update(model.environment, NO_PROXY="127.0.0.1", FAULTS_LEDGER=str(self.ledger))
        settings = {"public_url": self.url, "lease_seconds": LEASE_SECONDS, "calls_per_minute": 10**6}
        settings["model"] = model.environment["TOOLPANE_MODEL"]
        if url := settings_of(data).get("database_url"):
            nodes = [Server(use(self.folder / name, url), "serve", **settings) for name in ("first", "second")]
        else:
            nodes = [Server(data, "serve", "--workers", 2, **settings)]
        return [self._stack.enter_context(node) for node in nodes]

    def _start_nginx(self):
        servers = "".join(f"server 127.0.0.1:{node.port} max_fails=0;" for node in self.nodes)
        (self.folder / "nginx.conf").write_text(_NGINX.format(servers=servers, port=self.url.rpartition(":")[2]))
        process = subprocess.Popen([nginx(), "-p", self.folder, "-c", "nginx.conf", "-e", "nginx.log"])
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        eventually(lambda: (self.folder / "nginx.pid").exists())


@contextmanager
def staged(database, **options):
    with ExitStack() as stack:
        yield Stage(stack, database, **options)


def _reply(request):
    """Each message leads to one plain call, one that needs approval, and some words."""
    last = request["messages"][-1]
    if last["role"] == "user":
        name = last["content"].split()[-1]
        return [call("note", name=f"{name}-note"), call("pay", name=f"{name}-pay")]
    return "All of that is done."


def _has_sqlite_open(process):
    try:
        return any(file.path.endswith("toolpane.db") for file in process.open_files())
    except psutil.Error:
        return False
