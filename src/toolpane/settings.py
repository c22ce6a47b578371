"""The `TOOLPANE_*` environment variables."""

import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from platformdirs import user_data_dir

from toolpane.errors import Refused

PREFIX = "TOOLPANE_"
MODEL_NAME = re.compile(r"[a-z][a-z0-9_/-]{0,49}:[!-~]{1,200}")

# With a bare `@` or `/` in it, part of the password would be taken for the host, and shown in errors.
_DATABASE_URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@]*")


class Settings(Struct, frozen=True, kw_only=True):
    data: Annotated[
        str, Meta(description="The data folder. By default it is your system's folder for application data.")
    ] = ""
    database_url: Annotated[
        str,
        Meta(
            description="A PostgreSQL database, as `postgresql://USER:PASSWORD@HOST/NAME`. "
            "By default `serve` uses SQLite, in the data folder."
        ),
    ] = ""
    public_url: Annotated[
        str,
        Meta(
            pattern=r"^(https?://[^/?#@\s]+/?)?$",
            description="The address at which people and clients reach `serve`, as `https://HOST` with no path. "
            "Only a loopback address may use HTTP.",
        ),
    ] = ""
    secret_key: Annotated[
        str,
        Meta(
            pattern=r"^(.{32,})?$",
            description="The key, of 32 characters or more, that encrypts secrets and signs sessions. "
            "By default `serve` makes one, and keeps it in the data folder.",
        ),
    ] = ""
    next_secret_key: Annotated[
        str,
        Meta(
            pattern=r"^(.{32,})?$",
            description="The key, of 32 characters or more, that `toolpane key rotate` changes to.",
        ),
    ] = ""
    allow_hosts: Annotated[
        str,
        Meta(
            description="Private hosts that `serve` may fetch from, with commas between: "
            "`host`, `host:port` or a network such as `10.1.0.0/16`."
        ),
    ] = ""
    oidc_issuer: Annotated[
        str,
        Meta(
            pattern=r"^((https://[^/?#@\s]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?)(/[^?#\s]*)?)?$",
            description="The OpenID Connect provider for single sign-on. It must use HTTPS, unless it is on loopback.",
        ),
    ] = ""
    oidc_client_id: Annotated[str, Meta(description="Toolpane's client id at that provider.")] = ""
    oidc_client_secret: Annotated[str, Meta(description="Toolpane's client secret at that provider.")] = ""
    smtp_url: Annotated[
        str,
        Meta(
            pattern=r"^(smtps?://([^/?#@\s]+@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?)?$",
            description="The server that sends [mail](notifications.md#mail), as `smtp://USER:PASSWORD@HOST:PORT`, "
            "or `smtps://` for TLS from the start. In the user and the password, write `@` as `%40` and `/` as `%2F`.",
        ),
    ] = ""
    mail_from: Annotated[
        str,
        Meta(
            pattern=r"^([\w.+-]+@[a-zA-Z0-9.-]+|[^<>@,;\r\n]*<[\w.+-]+@[a-zA-Z0-9.-]+>)?$",
            description="The sender of mail, as `name@example.com` or `Name <name@example.com>`.",
        ),
    ] = ""
    model: Annotated[
        str, Meta(description="The [model](agents.md#models) of agents that name none, as `PROVIDER:NAME`.")
    ] = ""
    other_models: Annotated[str, Meta(description="The other models that an agent may name, with commas between.")] = ""
    model_silence_seconds: Annotated[
        float, Meta(gt=0, description="How long a model may stall in a reply. It gets twice as long to begin one.")
    ] = 60
    model_context: Annotated[
        int, Meta(ge=1024, description="Every model's context, in tokens. By default it follows from the model.")
    ] = 0
    metrics_token: Annotated[str, Meta(description="The bearer token with which a scraper may read `/metrics`.")] = ""
    call_seconds: Annotated[float, Meta(gt=0, description="How long a handler may run.")] = 55
    node_processes: Annotated[
        int, Meta(ge=2, description="How many JavaScript calls may run at once, on each worker.")
    ] = 32
    server_processes: Annotated[
        int, Meta(gt=0, description="How many processes of other MCP servers may run at once, on each worker.")
    ] = 64
    server_idle_seconds: Annotated[
        float, Meta(gt=0, description="How long an unused process or session of another MCP server is kept.")
    ] = 900
    calls_per_minute: Annotated[
        int, Meta(gt=0, description="Each user's limit under `serve`, on all workers together.")
    ] = 600
    ask_days: Annotated[float, Meta(gt=0, description="How long an ask waits before it expires.")] = 7
    keep_days: Annotated[
        float, Meta(gt=0, description="How long `serve` keeps audit records, and asks that have closed.")
    ] = 365
    lease_seconds: Annotated[
        float, Meta(gt=0, description="How long a worker may be silent before others take over its work.")
    ] = 15

    @property
    def folder(self) -> Path:
        return Path(self.data or user_data_dir("toolpane", appauthor=False)).expanduser().absolute()

    @property
    def models(self) -> list[str]:
        """All that may be used. Each spends the operator's keys."""
        named = (each.strip() for each in [self.model, *self.other_models.split(",")])
        return list(dict.fromkeys(filter(None, named)))


def from_environment(**options: str) -> Settings:
    """The settings. A command's options, where given, win over the variables."""
    given = {
        name: value
        for name in Settings.__struct_fields__
        if (value := options.get(name) or os.getenv(PREFIX + name.upper()))
    }
    try:
        settings = msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).rpartition(" - at `$.")
        name = name.rstrip("`")
        wanted = Settings.__annotations__[name].__metadata__[0].description if "regex" in cause else f"{cause}."
        raise Refused(f"{PREFIX}{name.upper()} is not valid. {wanted}") from None
    if settings.database_url and not _DATABASE_URL.fullmatch(settings.database_url):
        raise Refused(
            f"{PREFIX}DATABASE_URL must be `postgresql://USER:PASSWORD@HOST/NAME`. "
            "In the password, write `@` as `%40` and `/` as `%2F`."
        )
    if settings.oidc_issuer and not settings.oidc_client_id:
        raise Refused(f"Single sign-on needs {PREFIX}OIDC_CLIENT_ID as well as {PREFIX}OIDC_ISSUER.")
    if bool(settings.smtp_url) != bool(settings.mail_from):
        raise Refused(f"Mail needs both {PREFIX}SMTP_URL and {PREFIX}MAIL_FROM.")
    if bad := next((name for name in settings.models if not MODEL_NAME.fullmatch(name)), None):
        raise Refused(
            f"`{bad}` cannot name a model in {PREFIX}MODEL or {PREFIX}OTHER_MODELS. "
            "Write `PROVIDER:NAME`, such as `openai-chat:NAME` or `anthropic:NAME`."
        )
    return settings
