"""Whether a run that has ended met what it was meant to meet, and stayed flat."""

from tests.daemon.soak.run import KILLED_IN

# Bounded caches still fill in a short run, so each bound has a part that does not grow with the run.
OBJECTS, OBJECTS_A_CYCLE = 400, 0.1
BYTES, BYTES_A_CYCLE = 400_000, 20
# Late against early. The workers, the awake hosts and the open problems vary. A long run evens that out.
DEARER, DEARER_IF_SHORT, SHORT = 1.25, 1.5, 10_000
# The others strike a few times in a short run at best.
COMMON_FAULTS = ("error", "migrat", "record")


def shortfalls(soak):
    (early, late), (first, last) = soak.sizes, soak.quiet_costs
    cycles, states = soak.measured_cycles, {row.state for row in soak.rows}
    dearer = DEARER_IF_SHORT if soak.cycles < SHORT else DEARER
    found = {
        "faults that hardly struck": [
            name
            for name, count in soak.world.strikes.items()
            if count < (3 if any(word in name for word in COMMON_FAULTS) else 1)
        ],
        "no kill in": [where for where in KILLED_IN if not soak.kills[where]],
        "never done": [
            kind
            for kind in ("migrate", "reboot", "shutdown", "wake", "clone", "destroy")
            if not soak.judge.done[kind]
        ],
        "no roll was": [how for how in ("resumed", "completed") if not soak.rolls[how]],
        "the journal's states differ by": states ^ {"arrived", "failed", "refused", "unsent"},
        "objects grew by": _beyond(late.objects - early.objects, OBJECTS + OBJECTS_A_CYCLE * cycles),
        "bytes grew by": _beyond(late.bytes - early.bytes, BYTES + BYTES_A_CYCLE * cycles),
        # What an earlier test of this process left open may close meanwhile.
        "open files grew by": _beyond(late.files - early.files, 0),
        "threads grew by": _beyond(late.threads - early.threads, 0),
        "the calls of a quiet cycle grew to": _beyond(last, dearer * first),
    }
    return [f"{what}: {facts}" for what, facts in found.items() if facts]


def _beyond(value, bound):
    return value if value > bound else None
