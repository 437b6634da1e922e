"""Keeps a simulator on the real clock from getting ahead of a test."""

from dataclasses import dataclass
from functools import partial

from trimtab.simulation.migrations import Migrations


@dataclass
class Brake:
    most: float  # migrations that may end; the others run on

    def release(self):
        self.most = float("inf")


def brake_after(monkeypatch, most):
    brake, finish = Brake(most), Migrations._finish

    def braked(migrations, migration, *rest):
        if sum(one.ended is not None for one in migrations.log) < brake.most:
            finish(migrations, migration, *rest)
        else:
            migrations._later(1, migration, partial(braked, migrations, migration, *rest))

    monkeypatch.setattr(Migrations, "_finish", braked)
    return brake
