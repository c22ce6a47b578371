"""A throwaway PostgreSQL, and data folders whose servers use it."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PASSWORD = "password-of-the-throwaway-cluster"
KEY = "the key that all nodes of a test share"

_URL_FILE = "database.url"
# PostgreSQL refuses to run as root.
_OWNER = "nobody" if os.geteuid() == 0 else None


def programs():
    """The folder with `initdb` and `pg_ctl`, if there is one. Debian keeps it off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def hand_to_postgres(folder):
    if _OWNER:
        shutil.chown(folder, _OWNER)
    return folder


class Cluster:
    """It listens on a free port of loopback, and on no socket file."""

    def __init__(self, folder=None):
        """Given the folder of one that runs, this is that one."""
        self.folder = hand_to_postgres(Path(folder or tempfile.mkdtemp(prefix="toolpane-postgres-")))
        self._data = self.folder / "data"

    @property
    def exists(self):
        return self._data.exists()

    @property
    def port(self):
        return int((self.folder / "port").read_text())

    @property
    def pid(self):
        return int((self._data / "postmaster.pid").read_text().split()[0])

    def create(self, *, fsync=False):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            (self.folder / "port").write_text(str(probe.getsockname()[1]))
        (self.folder / "password").write_text(PASSWORD)
        # SCRAM is slow on purpose, and tests open thousands of connections.
        self._run("initdb", "-U", "toolpane", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--no-locale", "-N")
        options = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": "", "fsync": fsync}
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (options | {"max_connections": 300}).items())
        self.start()
        return self

    def start(self):
        self._run("pg_ctl", "start", "-l", "log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-m", mode)

    def remove(self):
        if (self._data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://toolpane:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        import psycopg  # slow to import, and most tests need only `settings_of`

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, options=""):
        self.execute(f"CREATE DATABASE {(name := f'test_{secrets.token_hex(6)}')} {options}")
        return self.url(name)

    def attach(self, data, options=""):
        """Give a data folder a database of its own: a copy of the one that it has, or else an empty one."""
        if old := settings_of(data).get("database_url"):
            options = f"TEMPLATE {old.rpartition('/')[2]}"
        return use(data, self.new_database(options))

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", self._data, *arguments]
        done = subprocess.run(command, cwd=self.folder, user=_OWNER, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr


def use(data, url):
    """`Setup`, `Server` and `toolpane` then use that database whenever they are given this folder."""
    data.mkdir(parents=True, exist_ok=True)
    (data / _URL_FILE).write_text(url)
    return data


def settings_of(data):
    path = Path(data, _URL_FILE)
    return {"database_url": path.read_text(), "secret_key": KEY} if path.exists() else {}
