"""What one cycle of the daemon saw and did."""

from dataclasses import dataclass

from trimtab.execution.report import Report
from trimtab.model.plan import Plan
from trimtab.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True, kw_only=True)
class Cycle:
    snapshot: Snapshot  # before the moves
    plan: Plan  # with `daemon.observe_only`, what would have been done
    report: Report
    observed_only: bool = False
    storage: "Cycle | None" = None  # the same for disks, where `storage.balance` is on
    inner: "Cycle | None" = None  # and for the cluster inside the guests

    @property
    def parts(self) -> list["Cycle"]:
        return [self, *filter(None, (self.inner, self.storage))]

    @property
    def verdict(self) -> str:
        inside = f"; {self.inner.snapshot.platform}: {self.inner.verdict}" if self.inner else ""
        return self.report.verdict + inside + (f"; storage: {self.storage.verdict}" if self.storage else "")

    @property
    def ok(self) -> bool:
        return all(part.report.ok for part in self.parts)
