"""Load bars, one row per node."""

from collections.abc import Iterator, Mapping, Sequence

from rich.text import Text

from trimtab.cli.views.text import Part, columns, heading, line
from trimtab.model.goal import Goal
from trimtab.model.load import known_spread, loads, unmeasured_nodes
from trimtab.model.problem import condition_of
from trimtab.model.snapshot import Snapshot
from trimtab.model.wording import counted, number_text
from trimtab.text.say import say

Loads = Mapping[str, float | None]

BAR_CELLS = 20
MOST_NODES = 40
EXTREMES = 5
CONDITIONS = {"down": ("down", "bold red"), "left-alone": ("not balanced", "dim")}


def shown_resources(snapshot: Snapshot, goal: Goal) -> list[str]:
    """The balanced ones; with balancing off, what a person would look at first."""
    present = {resource for node in snapshot.nodes for resource in node.capacity}
    return [resource for resource in goal.balance or ("memory", "cpu") if resource in present]


def load_bars(
    stages: Sequence[Snapshot], goal: Goal, *, judged: bool = True, resources: Sequence[str] | None = None
) -> Iterator[Text]:
    """`stages` is the cluster now, or before and after. The tolerance is shown where it is `judged` by."""
    judged = judged and not goal.pressure
    for resource in resources or shown_resources(stages[0], goal):
        tolerance = (
            f", tolerance {number_text(goal.tolerance)}" if judged and resource in goal.balance else ""
        )
        yield line(
            heading(f"{resource} {goal.mode}"), f": spread {_spread(stages, goal, resource)}{tolerance}"
        )
        guessed = [node.name for node in stages[0].nodes if node.estimate is not None and goal.mode == "used"]
        shown = [loads(stage, goal.mode, resource) | dict.fromkeys(guessed) for stage in stages]
        yield from _rows(stages[0], shown)
        yield line()


def _spread(stages: Sequence[Snapshot], goal: Goal, resource: str) -> str:
    known = [each for stage in stages if (each := known_spread(stage, goal.mode, resource)) is not None]
    if len(known) < len(stages):
        return "unknown"
    among = " among measured nodes" if unmeasured_nodes(stages[0], goal.mode) else ""
    return f"{' -> '.join(map(number_text, known))} points{among}"


def _rows(snapshot: Snapshot, stages: Sequence[Loads]) -> Iterator[Text]:
    names = list(stages[0]) if len(stages[0]) <= MOST_NODES else _extremes(snapshot, stages)
    rows: list[list[Part]] = []
    for name in names:
        node = snapshot.node_by_name[name]
        condition = condition_of(node)
        word, colour = CONDITIONS.get(condition, (condition, "yellow"))
        state = "" if condition == "online" else ": ".join(filter(None, (word, say(node.reason))))
        if node.state == "sleeping":
            rows.append([name, "", (state, "dim")])
        else:
            rows.append([name, line(" -> ").join(_bar(stage[name]) for stage in stages), (state, colour)])
    yield from columns(rows)
    if hidden := len(stages[0]) - len(names):
        yield line((f"  and {counted(hidden, 'more node')}; these are the extremes", "dim"))


def _extremes(snapshot: Snapshot, stages: Sequence[Loads]) -> list[str]:
    """The fullest and emptiest at each stage, then a few of those that spread leaves out."""
    compared = {
        name: load
        for name, load in stages[0].items()
        if load is not None and snapshot.node_by_name[name].state == "online"
    }
    chosen: set[str] = set()
    for stage in stages:
        ranked = sorted((stage[name] or 0, name) for name in compared)
        chosen.update(name for _, name in ranked[:EXTREMES] + ranked[-EXTREMES:])
    others = [name for name in stages[0] if name not in compared]
    others.sort(key=lambda name: snapshot.node_by_name[name].state != "maintenance")
    return sorted(chosen, key=lambda name: (-compared[name], name)) + others[: 2 * EXTREMES]


def _bar(load: float | None) -> Text:
    if load is None:
        return line(("unknown".ljust(BAR_CELLS + 9), "yellow"))
    filled = round(min(load, 100) * BAR_CELLS / 100)
    colour = "red" if load >= 90 else "yellow" if load >= 75 else "green"
    return line("[", ("#" * filled, colour), ("." * (BAR_CELLS - filled), "dim"), f"] {load:5.1f}%")
