"""How far estimates of migration time are off on the simulator, with and without what the journal teaches."""

import random
import tempfile
from pathlib import Path
from statistics import median

from tests.support.simulated import Simulated, cluster_of, ct, vm
from trimtab.cluster.cluster import Cluster
from trimtab.config.settings import Settings
from trimtab.model.goal import Goal
from trimtab.model.plan import Move, Plan
from trimtab.platforms.proxmox.platform import ProxmoxPlatform
from trimtab.simulation.cluster import GIB, Guest, Node
from trimtab.simulation.ha_config import HaResource

LOGIN = {"hosts": ["127.0.0.1"], "user": "root@pam", "password": "demo"}
MOVES, FIRST_JUDGED = 30, 5


def guest_on_a(vmid: int, gigabits: float, rng: random.Random) -> Guest:
    """Each copies up to 30% more or less than its size says, and one in ten takes five times as long."""
    gib, disk = rng.choice([1, 2, 4, 8, 16, 32]), rng.choice([0, 0, 0, 20, 60])
    is_container, per_gib = rng.random() < 0.2, 8 * GIB / (0.9e9 * gigabits)
    seconds = 8 + (25 if is_container else gib * per_gib) + disk * max(per_gib, 2.5)
    seconds *= rng.uniform(0.7, 1.3) * (5 if rng.random() < 0.1 else 1)
    config = {"mp0" if is_container else "scsi1": f"local-lvm:vm-{vmid}-disk-1,size={disk}G"} if disk else {}
    return (ct if is_container else vm)(vmid, "a", gib, migration_seconds=seconds, config=config)


def errors(gigabits: float, state_dir: Path) -> tuple[float, float]:
    """The medians of the error, in percent of the time taken."""
    rng = random.Random(0)
    guests = [guest_on_a(100 + index, gigabits, rng) for index in range(MOVES)]
    ha = {guest.vmid: HaResource() for guest in guests if rng.random() < 0.3}
    sim = Simulated(cluster_of("", *(Node(name, memory=1024 * GIB) for name in "abc"), *guests, ha=ha))
    settings = Settings.model_validate(
        {"proxmox": LOGIN, "state_dir": state_dir, "guests": {"move_containers": "always"}}
        | {"moves": {"large_disk": None}, "balance": {"tolerance": 100}}
    )
    cluster = Cluster(ProxmoxPlatform(settings, sim.clock, sim.transport), settings, sim.clock)
    usual, learnt = [], []
    for guest in guests:
        sim.clock.sleep(30)  # until the last arrival has figures
        workload = cluster.observe().workload_by_id[str(guest.vmid)]
        move = Move(workload=workload.id, source="a", target="b", downtime=workload.downtime)
        [outcome] = cluster.apply(Plan(waves=((move,),), goal=Goal(balance=()))).moves
        if outcome.state != "arrived" or not outcome.seconds or not workload.transfer:
            raise SystemExit(f"the move of {guest.vmid} was not measured: {outcome}")
        usual.append(100 * abs(workload.transfer.seconds / outcome.seconds - 1))
        learnt.append(100 * abs(workload.cost / outcome.seconds - 1))
    return median(usual[FIRST_JUDGED:]), median(learnt[FIRST_JUDGED:])


if __name__ == "__main__":
    for speed in (1, 2.5, 10, 25):
        with tempfile.TemporaryDirectory() as folder:
            print("{} Gbit/s: {:.0f}% without, {:.0f}% with".format(speed, *errors(speed, Path(folder))))
