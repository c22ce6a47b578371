"""The inbox and the chat over plain HTTP, as their pages use them."""

import html
import re

from tests.servers import eventually


def inbox(office, name, path="/asks"):
    """The text of each row of a person's inbox, by the heading of its list and then by its ask's id."""
    sections = re.findall(r"<h2[^>]*>(.*?)</h2>(.*?)</section>", succeeded(office.get(name, path)).text, re.DOTALL)
    return {
        heading: {
            ask_id: " ".join(html.unescape(re.sub(r"<[^>]*>", " ", row)).split())
            for ask_id, row in re.findall(r'href="/asks/(\w+)"[^>]*>(.*?)</a>', rows, re.DOTALL)
        }
        for heading, rows in sections
    }


def view(office, name, ask):
    """What the ask's page shows to that person."""
    return succeeded(office.get(name, f"/asks/{ask['id']}/view")).json()


def words(shown):
    """All that a view says of how its ask ended."""
    return f"{shown['note']} {(shown['result'] or {}).get('text', '')}"


def succeeded(reply):
    assert reply.is_success, (reply.status_code, reply.text)
    return reply


class Conversation:
    """`prefix` is `/sites/SITE` for a member, and `/widget/AGENT` for a visitor. With no id, it starts a new one."""

    def __init__(self, http, prefix, headers, agent, id=None):
        self.http, self.prefix, self.headers, self.agent = http, prefix, headers, agent
        self.id = id or self.request("/chat/start", {"agent": agent})["id"]

    def request(self, path, body=None):
        method = "GET" if body is None else "POST"
        return succeeded(self.http.request(method, self.prefix + path, headers=self.headers, json=body)).json()

    def read(self):
        return self.request(f"/chat/conversations/{self.id}")

    def say(self, text):
        self.request(f"/chat/conversations/{self.id}/send", {"text": text})
        return self

    def run(self, tool, /, **values):
        """Run a tool from its form, and return the text of its result."""
        self.request(f"/chat/conversations/{self.id}/run", {"agent": self.agent, "tool": tool, "values": values})
        return self.until("idle")[-1]["entry"]["text"]

    def until(self, status):
        """Its entries, once it has that status."""
        return eventually(lambda: (news := self.read())["conversation"]["status"] == status and news, 60)["entries"]

    def ask(self):
        """The view of the ask that the turn pauses on."""
        return self.until("waiting")[-1]["ask"]


def visitor_headers(http, key, name, origin):
    reply = http.post("/widget/token", headers={"authorization": f"Bearer {key}"}, json={"visitor": name})
    return {"authorization": f"Bearer {succeeded(reply).json()['token']}", "origin": origin}
