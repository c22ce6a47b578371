"""The office app on a real server, with people in each position towards an ask."""

from functools import cache

from tests.servers import APPS
from tests.sites.setup import PASSWORD, Setup


def arrange_office(data):
    setup = Setup(data)
    for site in ("acme", "other"):
        setup.site(site)
        setup.install(APPS / "office", site, expose=True)
    people = {
        "caller": ("acme", "admin", ["finance"]),
        "finance": ("acme", "member", ["finance"]),
        "admin": ("acme", "admin", []),
        "colleague": ("acme", "member", []),
        "outsider": ("other", "admin", ["finance"]),
    }
    for name, standing in people.items():
        setup.user(f"{name}@example.com", *standing, password=PASSWORD)
    return setup


class Office:
    def __init__(self, setup, *servers):
        self.setup, self.servers, self.server = setup, servers, servers[0]
        self.token = cache(lambda name, site="acme": setup.token(f"{name}@example.com", site, "office"))
        self.cookie = cache(self._sign_in)

    def client(self, name="caller", site="acme", **capabilities):
        return self.server.client("office", self.token(name, site), **capabilities)

    def get(self, name, path):
        return self.server.http.get(path, headers=self.cookie(name))

    def press(self, name, ask, button, server=None, **data_model):
        body = {"componentId": button, "dataModel": data_model}
        return (server or self.server).http.post(f"/asks/{ask['id']}/answer", json=body, headers=self.cookie(name))

    def open(self, page, name, url):
        page.goto(url)
        page.get_by_label("Email").fill(f"{name}@example.com")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()

    def _sign_in(self, name):
        response = self.server.http.post("/login", data={"email": f"{name}@example.com", "password": PASSWORD})
        self.server.http.cookies.clear()
        return {"cookie": "; ".join(f"{key}={value}" for key, value in response.cookies.items())}
