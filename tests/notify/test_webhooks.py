"""What a webhook's receiver can ask for, by its status and its `Retry-After`."""

import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from tests.loopback import service
from tests.servers import APPS
from tests.sites.setup import Setup
from toolpane.access import Caller
from toolpane.calls.call import Call
from toolpane.notify import webhooks
from toolpane.sites.webhooks import webhook_host
from toolpane.store import jobs, tables


class Site:
    """A site with a webhook, and two messages that wait for it."""

    def __init__(self, data, url):
        self.setup = setup = Setup(data, allow_hosts="127.0.0.1")
        self.id, user_id = setup.site("acme").id, setup.user("member@example.com", "acme")
        setup.install(APPS / "office", "acme", expose=True)
        setup.webhook("acme", url)

        async def hold(core):
            caller = Caller(*await core.access.member(self.id, user_id), "test")
            for amount in (1, 2):
                await core.calls.perform(Call(caller, "office", "pay", {"ledger": "unused", "amount": amount}))

        setup.run(hold)

    def deliver_all(self):
        """Returns the seconds until each message that is left is due."""

        async def deliver(core):
            for job in await core.database.read(jobs.upcoming, ["delivery"]):
                await webhooks.deliver(core.vault, core.egress, await core.database.write(jobs.take, job, 30))
            return list((await core.database.read(jobs.upcoming, ["delivery"])).values())

        return self.setup.run(deliver)

    def tries(self):
        return self.setup.write(lambda connection: sorted(connection.scalars(select(tables.deliveries.c.tries))))

    def host(self):
        return self.setup.run(lambda core: core.database.read(webhook_host, core.vault, self.id))


@pytest.mark.parametrize(
    ("status", "headers", "pause"),
    [(429, {"retry-after": "600"}, 600), (503, {"retry-after": "90"}, 90), (429, {}, 10)],
)
def test_a_receiver_that_asks_for_a_pause_is_sent_nothing_meanwhile(tmp_path, status, headers, pause):
    with service(lambda request: (status, headers, b"")) as hook:
        site = Site(tmp_path, hook.url)
        waits = site.deliver_all()
        assert len(waits) == 2 and all(pause / 2 < each <= pause + 60 for each in waits)
        assert (len(hook.requests), site.tries()) == (1, [0, 1])


def test_a_webhook_that_is_gone_is_removed_with_its_messages(new_data):
    with service(lambda request: (410, {}, b"")) as hook:
        site = Site(new_data(), hook.url)
        assert (site.deliver_all(), len(hook.requests), site.tries(), site.host()) == ([], 1, [], None)
    assert "410. The webhook is gone for good, so it was removed" in site.setup.audit()[-1].detail


def test_an_old_receiver_has_no_say_over_the_webhook_that_replaced_it(tmp_path):
    def replaced_meanwhile(request):
        site.setup.webhook("acme", new.url)
        return 410, {"retry-after": "600"}, b""

    with service(replaced_meanwhile) as old, service(lambda request: (200, {}, b"")) as new:
        site = Site(tmp_path, old.url)
        site.deliver_all()
        assert (site.deliver_all(), len(new.requests), site.host()) == ([], 2, new.host)


def test_retry_after_is_seconds_or_a_date():
    assert 500 < webhooks.retry_after(formatdate(time.time() + 600, usegmt=True)) <= 600
    odd = ["7", "-7", "9" * 400, "soon", "", "nan", "Sun, 06 Nov 1994 08:49:37 GMT", "6 Nov 99999999999 08:49 GMT"]
    assert list(map(webhooks.retry_after, odd)) == [7, 0, webhooks.MAX_PAUSE_SECONDS, 0, 0, 0, 0, 0]


@given(st.lists(st.sampled_from([*"0129 ,:-+.", "Sun", "Nov", "GMT", "1994", "08:49"])).map("".join))
def test_no_retry_after_fails_or_pauses_for_good(header):
    assert 0 <= webhooks.retry_after(header) <= webhooks.MAX_PAUSE_SECONDS
