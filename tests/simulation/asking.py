"""The API's answers, read without our own client."""

import httpx

from tests.support.simulated import TOKEN_HEADER, Simulated, cluster_of


def data(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["data"]


def over_https(host):
    url = f"https://{host}/api2/json"
    return httpx.Client(base_url=url, headers=TOKEN_HEADER, verify=False, trust_env=False, timeout=30)


class Api(Simulated):
    """Nodes a, b and c, on a virtual clock."""

    def __init__(self, *parts, speed=1, **fields):
        super().__init__(cluster_of("a b c", *parts, **fields), speed)
        self.http = self.client()

    def get(self, path, **parameters):
        return data(self.http.get(path, params=parameters))

    def row(self, name):
        return next(row for row in self.get("/cluster/resources") if row["id"] == name)

    def post_move(self, vmid, target="b", **options):
        guest = self.cluster.guests[vmid]
        usual = {"online": 1} if guest.kind == "qemu" else {"restart": 1}
        path = f"/nodes/{guest.node}/{guest.kind}/{vmid}/migrate"
        return self.http.post(path, data={"target": target, **usual, **options})

    def start_move(self, vmid, target="b", **options):
        """Gives the task's path."""
        upid = data(self.post_move(vmid, target, **options))
        return f"/nodes/{upid.split(':')[1]}/tasks/{upid}"

    def exit_status(self, task):
        return self.get(f"{task}/status").get("exitstatus")

    def move(self, vmid, target="b", **options):
        """Gives the exit status and the log, once all is quiet again."""
        task = self.start_move(vmid, target, **options)
        self.clock.sleep(60)
        return self.exit_status(task), "\n".join(row["t"] for row in self.get(f"{task}/log"))
