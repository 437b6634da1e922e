"""A daemon behind its real web server. The loop turns only when the test says so."""

from contextlib import ExitStack

import httpx

from tests.platforms.kubernetes.bed.waiting import wait_until
from trimtab.web.server import listening

TOKEN = "a-token-of-some-length"


class Attended(ExitStack):
    def __init__(self, daemon, clock, token=TOKEN, policy_api=None):
        super().__init__()
        self.daemon, self.token, self.clock = daemon, token, clock
        server = listening(
            "127.0.0.1:0", token, lambda: daemon.reporter.status, clock, policy_api, requests=daemon.requests
        )
        self.url = self.enter_context(server)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(
            base_url=self.url + "api/v1", headers=headers, trust_env=False, verify=False, timeout=60
        )
        self.client = self.enter_context(client)

    def get(self, path, **query):
        return self.client.get(path, params=query).raise_for_status().json()

    def plan(self, subject="workloads"):
        found = [one["id"] for one in self.get("status")["plans"] if one["subject"] == subject]
        return self.get(f"plans/{found[0]}") if found else None

    def give(self, path):
        reply = self.client.post(path)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def order(self, path):
        """Returns the order as it is after one turn of the loop."""
        key = self.give(path)
        self.daemon.tick()
        return self.get(f"orders/{key}")

    def after(self, seconds):
        """The verdict of the loop's next turn, that much later."""
        self.clock.sleep(seconds)
        self.daemon.tick()
        return self.daemon.reporter.status.verdict

    def approve(self, subject="workloads"):
        return self.order(f"plans/{self.plan(subject)['id']}/approve")

    def obey(self):
        """Waits for the order that a browser is sending."""
        wait_until(self.daemon.requests.waiting, "an order")
        self.daemon.tick()


def once_in_flight(served, act):
    """Calls `act` from within the loop's wait for its first move."""

    def watch():
        if served.daemon.reporter.status.in_flight and not done:
            done.append(True)
            act()

    done = []
    served.clock.after_sleep.append(watch)
    return done
