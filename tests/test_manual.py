"""The README's and the asks page's examples run, and the manual's links and named tests exist."""

import re
from pathlib import Path

import pytest

from toolpane.testing import Client, person

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def example(folder, page, index):
    (folder / "app.py").write_text(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[index])
    return Client(folder)


@pytest.mark.parametrize("page", ["README.md", "docs/asks.md"])
def test_the_refund_waits_for_finance(tmp_path, page):
    with example(tmp_path, page, 0) as client:
        held = client.call("refund", order="A-17", amount=20)
        assert held.waits and client.stored() == {}
        done = held.press("Approve", by=person("finance@example.com", groups=["finance"]))
        assert "Refunded" in done.text + done.shown


def test_the_approvals_page_has_the_demos_policy(tmp_path):
    pages = ("docs/approvals.md", "src/toolpane/bundled/expenses/app.py")
    [policy] = {
        re.search(r"^POLICY = .*?^\]", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)[0] for page in pages
    }
    assert len(policy.splitlines()) < 15
    with example(tmp_path, pages[0], 0) as client:
        assert client.call("submit_expense", category="Meals", amount=99).text == "Recorded 99."
        held = client.call("submit_expense", category="Meals", amount=6000)
        assert "99" in held.preview and held.press("Approve").press("Approve").text == "Recorded 6000."


def test_the_leave_request_goes_to_an_admin(tmp_path):
    with example(tmp_path, "docs/asks.md", 1) as client:
        decision = client.call("request_leave").fill(days=3).press("Send")
        assert decision.press("confirm", by=person("admin@example.com", "admin")).text == "Granted."
        assert list(client.stored().values()) == [3]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_each_security_promise_names_a_test_that_exists():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", (ROOT / "docs/security.md").read_text())
    assert named
    for file, name in named:
        assert f"def {name}(" in (ROOT / "tests" / file).read_text(), name
