"""Seeded clusters of 8 hosts whose load follows the day."""

from dataclasses import dataclass

import numpy as np

from trimtab.config.settings import MoveSettings
from trimtab.model.snapshot import Node, Snapshot, Workload
from trimtab.replay.recording import Recording

MIDNIGHT, STEP, GIB = 1_767_571_200, 300, 2**30
HOSTS, GUESTS, STEPS_A_DAY = 8, 96, 288
SIZE = {"memory": 256 * GIB, "cpu": 64}
OVERHEAD = {"memory": 4 * GIB, "cpu": 0.5}


@dataclass(frozen=True)
class Shape:
    """For each resource the share of the cluster at night and by day, and each guest's noise."""

    memory: tuple[float, float, float]
    cpu: tuple[float, float, float]
    rise_hours: float | None = None  # of an office day; otherwise a sine


SHAPES = {
    "cpu": Shape((0.4, 0.45, 0.02), (0.2, 0.75, 0.1)),
    "memory": Shape((0.35, 0.8, 0.03), (0.1, 0.35, 0.1)),
    "both": Shape((0.3, 0.75, 0.03), (0.15, 0.75, 0.1)),
    "noisy": Shape((0.4, 0.45, 0.02), (0.15, 0.7, 0.25)),
    "sharp": Shape((0.35, 0.5, 0.03), (0.15, 0.75, 0.1), rise_hours=0.75),
    "shallow": Shape((0.55, 0.8, 0.03), (0.3, 0.5, 0.1)),
}


def host(name, size=SIZE, overhead=OVERHEAD):
    """With the limit and the ceilings that the reader of Proxmox VE gives it."""
    limits, ceilings = {"used": {"memory": size["memory"]}}, MoveSettings().ceilings(size)
    return Node(name=name, capacity=size, overhead=overhead, limits=limits, ceilings=ceilings)


def daily_load(shape, seed, days, history=0):
    """The cluster, its use, and when the replay starts. Guests differ in size, swing and hours."""
    rng = np.random.default_rng(seed)
    hours = np.arange(round((history + days) * STEPS_A_DAY)) * STEP / 3600
    sizes = rng.lognormal(0, 0.5, GUESTS)
    shifts = rng.normal(0, 0.1 if shape.rise_hours else 1, (GUESTS, 1))
    day = _daytime((hours + shifts) % 24, shape.rise_hours)
    day *= rng.uniform(0.9, 1.05, int(hours[-1] // 24) + 1)[(hours // 24).astype(int)]  # days differ
    series = {}
    for name, size in SIZE.items():
        low, high, noise = getattr(shape, name)
        base, swing = (sizes * rng.uniform(0.5, 1.5, GUESTS) for _ in range(2))
        share = low * (base / base.sum())[:, None] + (high - low) * (swing / swing.sum())[:, None] * day
        use = share * HOSTS * size * np.maximum(1 + noise * _wander(rng, day.shape), 0)
        series |= {(str(number), name): one for number, one in enumerate(use)}
    # Dealt in turn by size, as in a cluster that has been looked after.
    order = np.argsort(sizes).tolist()
    workloads = tuple(
        Workload(id=str(key), node=f"n{turn % HOSTS}", cost=5 + 2 * series[str(key), "memory"].mean() / GIB)
        for turn, key in enumerate(order)
    )
    snapshot = Snapshot(nodes=tuple(host(f"n{number}") for number in range(HOSTS)), workloads=workloads)
    return snapshot, Recording(MIDNIGHT, STEP, series), MIDNIGHT + history * 86400


def _daytime(hours, rise_hours):
    if rise_hours is None:
        return (1 - np.cos((hours - 2) * np.pi / 12)) / 2
    return np.minimum((hours - 8) / rise_hours, (20 - hours) / 3).clip(0, 1)


def _wander(rng, shape, kept=0.6):
    """Noise of deviation 1, of which each step keeps a part."""
    noise = rng.normal(size=shape)
    for step in range(1, shape[1]):
        noise[:, step] = kept * noise[:, step - 1] + np.sqrt(1 - kept**2) * noise[:, step]
    return noise
