import io
import json
import re
import shlex
from functools import partial

import pytest

from tests.conftest import ROOT
from tests.servers import text_of, toolpane, write_files
from tests.sites.ledger import beacon, ledger, source, zipped
from tests.sites.setup import PASSWORD, Setup
from toolpane.access import Caller
from toolpane.accounts import passwords
from toolpane.calls.call import Call
from toolpane.cli import app
from toolpane.errors import Refused
from toolpane.mcp.messages import MODERN
from toolpane.mcp.peers import Client
from toolpane.mcp.tools import wire_result
from toolpane.store import asks, audit


@pytest.fixture
def setup(tmp_path):
    return Setup(tmp_path / "data")


@pytest.fixture
def run(setup, tmp_path, monkeypatch, capsys):
    """Runs a command in this process, on a server with the site `acme`, and returns its standard output."""
    monkeypatch.setenv("TOOLPANE_DATA", str(setup.data))
    monkeypatch.chdir(tmp_path)

    def run(command, input=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(input)))
        app(shlex.split(command), result_action="return_value", exit_on_error=False)
        printed, run.said = capsys.readouterr()
        return json.loads(printed) if "--json" in command else printed

    run("site add acme")
    return run


def exposures(run, name):
    return {each["name"]: each["exposure"] for each in run(f"app show {name} --site acme --json")["switches"]}


def test_a_token_is_alone_on_standard_output_whatever_the_app_prints(setup, tmp_path):
    setup.site("acme")
    setup.user("member@example.com", "acme")
    setup.install(write_files(tmp_path / "loud", {"app.py": source() + "print('loading')"}), "acme")
    done = toolpane(setup.data, "token", "create", "member@example.com", "--site", "acme", "--app", "ledger")
    assert re.fullmatch(r"tp_\S+\n", done.stdout), done


def test_people(run, setup):
    run("site add other")
    typed = f"\ufeff{PASSWORD}\r\n".encode()
    run("user add A@example.com --site acme --role admin --group b --group a --password-stdin", typed)
    run("user add a@example.com --site other --role viewer")
    assert passwords.matches(setup.write(passwords.password_of, "a@example.com")[1], PASSWORD)
    assert run("user list --site acme") == "EMAIL          ROLE   GROUPS\na@example.com  admin  a, b\n"
    run("user change a@example.com --site acme --group b c")
    assert "Groups: b, c." in run.said and run.said.endswith("they have left: a\n")
    run("user change a@example.com --site acme --no-groups")
    assert [(each["role"], each["groups"]) for each in run("user list --site acme --json")] == [("admin", [])]
    run("user org-admin a@example.com")
    run("user remove a@example.com --site other")
    assert run("user list --json") == [{"email": "a@example.com", "org_admin": True, "sites": ["acme"]}]
    assert run("user reset a@example.com").startswith("http://127.0.0.1:8000/reset/")
    assert "/invitation/" in run("user invite b@example.com --site acme --json")["url"]
    assert "b@example.com" in run("user invitations --site acme")
    run("user withdraw b@example.com --site acme")
    run("user delete a@example.com --yes")
    assert run("user list --json") == run("user invitations --site acme --json") == []


def test_a_roll_back_goes_to_what_the_site_had_not_to_what_was_added_between(run, tmp_path):
    run(f"app install {ledger(tmp_path, 1)} --site acme")
    [first] = run("app list --site acme --json")
    between = run(f"app add {ledger(tmp_path, 2)} --json")["version"]
    run(f"app install {ledger(tmp_path, 3)} --site acme")
    run("app rollback ledger --site acme")
    assert run("app list --site acme --json") == [first]
    with pytest.raises(Refused, match="no earlier version"):
        run("app rollback ledger --site acme")
    run(f"app install ledger --site acme --version {between[:6]}")
    assert run("app show ledger --site acme --json")["version"] == between == run("app versions --json")[1]["version"]
    events = [each["event"] for each in run("audit --site acme --app ledger --json")]
    assert events == ["upgrade", "roll back", "upgrade", "install"]


def test_an_app_installs_from_a_zip_and_the_stock_tools_by_name(run, tmp_path):
    (tmp_path / "ledger.zip").write_bytes(zipped({"app.py": source()}))
    run("app install ledger.zip --site acme --product jira")
    run("app install surfaces --site acme")
    assert "toolpane app expose surfaces --site acme --all" in run.said
    listed = run("product list --site acme --json")
    assert [(each["name"], each["apps"]) for each in listed] == [("default", ["surfaces"]), ("jira", ["ledger"])]


def test_all_exposes_tools_only_and_hides_everything(run, tmp_path):
    run(f"app install {beacon(tmp_path)} --site acme")
    assert exposures(run, "beacon") == {"ping": "hidden", "/status": "hidden"}
    run("app expose beacon --site acme --all")
    assert exposures(run, "beacon") == {"ping": "exposed", "/status": "hidden"}
    run("app expose beacon --site acme --endpoint status --public")
    assert "/sites/acme/v2/workspaces/slug:beacon/webhooks/status" in run.said
    assert exposures(run, "beacon")["/status"] == "public"
    run("app hide beacon --site acme --all")
    assert set(exposures(run, "beacon").values()) == {"hidden"}


def test_tools_tokens_secrets_and_the_end_of_an_app(run, setup, tmp_path):
    run(f"app install {ledger(tmp_path)} --site acme")
    run("app expose ledger --site acme --tool read write")
    run("app hide ledger --site acme --tool read")
    run("user add b@example.com --site acme --group finance")
    with pytest.raises(Refused, match=r"no member in the group `finanse`; did you mean `finance`\?$"):
        run("app approval ledger --site acme --tool write --by group:finanse")
    run("app approval ledger --site acme --tool write --by group:finance")
    assert re.search(r"read +GET +hidden.*\nwrite +UPDATE +exposed +group:finance", run("app show ledger --site acme"))
    run("app approval ledger --site acme --tool write --by none")
    assert "finance" not in run("app show ledger --site acme")

    run("user add a@example.com --site acme")
    run("token create a@example.com --site acme --app ledger --name nightly --days 1")
    [token] = run("token list a@example.com --site acme --json")
    run(f"token revoke {token['id']}")
    assert (token["name"], run("token list")) == ("nightly", "")

    for name in ("key", "other"):
        run(f"secret set {name} --site acme --app ledger", b"line 1\nline 2\n")
    run("secret remove other --site acme --app ledger")
    site_id = setup.site_id("acme")
    assert setup.run(lambda core: core.vault.of(site_id, "ledger").get("key")) == "line 1\nline 2"
    assert run("secret list --site acme --app ledger --json") == [{"name": "key"}]

    run("app uninstall ledger --site acme")
    run("app list --site acme")
    assert "with data kept: ledger" in run.said
    run("app purge ledger --site acme --yes")
    run("app delete ledger --yes")
    run("site remove acme --yes")
    assert run("app versions --json") == run("site list --json") == []


def test_a_webhook_shows_its_secret_once_and_its_url_never(run):
    secret = run("site webhook acme --url-stdin", b"https://hooks.example.com/private-path\n").strip()
    assert secret.startswith("whsec_")
    assert run("site webhook acme --json") == {"host": "hooks.example.com", "signing_secret": None}
    assert not re.search("private-path|whsec_", run("audit"))
    assert run("site webhook acme --remove") == ""


def test_image_hosts_and_products(run):
    assert run("site image-hosts acme B.example.com *.example.org") == "*.example.org\nb.example.com\n"
    assert run("site image-hosts acme --clear --json") == []
    run("product add jira --site acme")
    run("product remove jira --site acme")
    assert [(each["name"], each["apps"]) for each in run("product list --site acme --json")] == [("default", [])]


def test_a_callers_text_cannot_steer_the_terminal(run, setup):
    setup.write(audit.append, audit.Record(0, None, "a@example.com", "mcp", "call", target="\x1b[2J\nforged"))
    assert run("audit --limit 1").splitlines()[1].split()[6] == r"\x1b[2J\nforged"
    assert "--before 2" in run.said


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("site add acme", "already a site"),
        ("site add 'My Site'", "lower-case letters"),
        ("site remove acme", "add --yes"),
        ("site webhook acme file:///tmp/a", "https://"),
        ("site image-hosts acme https://example.com", "no scheme"),
        ("user add a@example.com --site acne", "toolpane site add"),
        ("user add a@example.com --site acme --password-stdin", "at least 8"),
        ("app install ./nowhere --site acme", "not a folder"),
        ("app install ledgr --site acme", "did you mean `ledger`"),
        ("app install ledger --site acme --version zz", "toolpane app versions"),
        ("app expose ledger --site acme", "--all, --tool"),
        ("app expose other --site acme --all", "Install it first"),
        ("app purge ledger --site acme --yes", "Uninstall it first"),
        ("secret set key --site acme --app ledger", "is empty"),
        ("token create a@example.com --site acme --app ledger", "toolpane user add"),
    ],
)
def test_an_error_names_the_fix(run, setup, tmp_path, command, message):
    setup.install(ledger(tmp_path), "acme")
    with pytest.raises(Refused, match=message):
        run(command)


def test_the_manuals_commands_run(run, tmp_path):
    ledger(tmp_path).rename("ledger")
    beacon(tmp_path)
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/admin.md").read_text(), re.DOTALL)
    commands = re.findall(r"^toolpane (?!serve|site add)([^<>#\n]*)", "".join(blocks), re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        run(command, PASSWORD.encode())


def test_an_upgrade_names_the_new_tools_and_an_approval_whose_tool_has_gone(run, tmp_path):
    run(f"app install {ledger(tmp_path)} --site acme")
    run("app approval ledger --site acme --tool write --by admin")
    run(f"app install {ledger(tmp_path, 2, ['amend'])} --site acme")
    assert "toolpane app expose ledger --site acme --tool amend\n" in run.said
    assert "approval by admin for `write`, which this version lacks" in run.said
    run("app approval ledger --site acme --tool write --by none")
    run("app show ledger --site acme")
    assert run.said == ""


def call(setup, site, name, tool, **arguments):
    """As an admin of the site, on the call path."""
    site_id, user_id = setup.site_id(site), setup.user("admin@example.com", site, "admin")

    async def work(core):
        caller = Caller(*await core.access.member(site_id, user_id), "test", external=False)
        return wire_result(await core.perform(Call(caller, name, tool, arguments)), Client(MODERN), core.public_url)

    return setup.run(work)


ASKING = """
from toolpane import ui

@app.tool
def ask(act: bool):
    return ui.confirmation("Sure?", on_action=after if act else None)

def after():
    return "ran"
"""


def test_a_roll_back_cancels_the_asks_that_would_run_the_later_code(run, setup, tmp_path):
    def ask(site, tool, **arguments):
        return call(setup, site, "ledger", tool, **arguments)["_meta"]["toolpane/ask"]["id"]

    first, second = (write_files(tmp_path / f"v{n}", {"app.py": source(n) + ASKING}) for n in (1, 2))
    run(f"app install {first} --site acme")
    run("app approval ledger --site acme --tool write --by caller")
    kept = [ask("acme", "write", entry="old")]
    run("site add other")
    for site in ("acme", "other"):
        run(f"app install {second} --site {site}")
    kept += [ask("acme", "ask", act=False), ask("other", "ask", act=True)]
    cancelled = [ask("acme", "write", entry="new"), ask("acme", "ask", act=True)]
    run("app rollback ledger --site acme")
    assert run.said.startswith("Rolled back ledger to ") and "Cancelled 2 pending asks" in run.said
    assert [setup.write(asks.get, each).status for each in kept + cancelled] == ["pending"] * 3 + ["cancelled"] * 2
    back, *cancels = setup.audit(actor="operator", app="ledger")[-3:]
    assert back.event == "roll back" and back.detail.endswith(f" to {back.version}")
    assert sorted((each.event, each.ask_id) for each in cancels) == [("cancel", each) for each in sorted(cancelled)]
    assert "was rolled back" in text_of(call(setup, "acme", "ledger", "wait_for_answer", id=cancelled[0]))


@pytest.mark.parametrize("product", ["default", "jira"])
def test_going_back_by_an_uninstall_cancels_them_too(run, setup, tmp_path, product):
    first, second = (write_files(tmp_path / f"v{n}", {"app.py": source(n) + ASKING}) for n in (1, 2))
    setup.install(first, "acme")
    setup.install(second, "acme", product)
    ask_id = call(setup, "acme", "ledger", "ask", act=True)["_meta"]["toolpane/ask"]["id"]
    setup.uninstall("ledger", "acme", product)
    if product == "default":
        setup.install(first, "acme")
    assert setup.write(asks.get, ask_id).status == "cancelled"


def test_an_upgrade_is_called_one_and_says_what_it_changes(run, tmp_path):
    run(f"app install {ledger(tmp_path)} --site acme")
    run("app expose ledger --site acme --all")
    run("user add a@example.com --site acme")
    run("token create a@example.com --site acme --app ledger --name nightly")
    code = source(2, ["amend"]).replace('title="Ledger"', 'title="Ledger", scopes=["write:books"]')
    second = write_files(tmp_path / "second", {"app.py": code})
    for option, start in [("--dry-run", "This would upgrade ledger"), ("", "Upgraded ledger to ")]:
        run(f"app install {second} --site acme {option}")
        assert run.said.startswith(start)
        for told in ("write: Removed", "live at once: read\n", "added: write:books", "nightly of a@example.com"):
            assert told in run.said
    run("token list")
    assert "is broken: ledger now also asks for write:books" in run.said
    run("app install ledger --site acme")
    assert run.said.startswith("Nothing changed")


def test_emptying_an_approver_group_is_warned_of(run, tmp_path):
    run(f"app install {ledger(tmp_path)} --site acme")
    run("user add a@example.com --site acme --group finance")
    run("app approval ledger --site acme --tool write --by group:finance")
    run("user change a@example.com --site acme --group Finance")
    assert "nobody can approve `write` of `ledger`. Letter case counts" in run.said


def test_a_caller_is_told_when_nobody_can_approve(run, setup, tmp_path):
    run(f"app install {ledger(tmp_path)} --site acme")
    run("app approval ledger --site acme --tool write --by admin")
    held = call(setup, "acme", "ledger", "write", entry="x")
    wait = partial(call, setup, "acme", "ledger", "wait_for_answer", id=held["_meta"]["toolpane/ask"]["id"], seconds=0)
    for told in (text_of(held), text_of(wait())):
        assert "Nobody can answer this yet: it needs a site admin other" in told and "inbox" not in told
    run("user add second@example.com --site acme --role admin")
    assert "It is in their inbox" in text_of(wait())
