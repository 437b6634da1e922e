"""Problems, as `status` and its monitoring check show them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum

from rich.text import Text

from trimtab.cli.views.text import line
from trimtab.model.cause import Cause, Reason
from trimtab.model.kinds.planning import Wrong
from trimtab.model.kinds.problems import Trouble
from trimtab.model.plan import Purpose
from trimtab.model.problem import Problem, ProblemKind
from trimtab.model.wording import number_text
from trimtab.text.json import to_json
from trimtab.text.voice import COMMAND_VOICE

MOST_SHOWN = 20  # in a check
MOST_OF_A_KIND, OF_A_CROWD = 5, 2  # of more than the first, only the second are shown in full
STYLES = {"critical": "bold red", "warning": "bold yellow", "info": "dim"}
PURPOSES: dict[ProblemKind, Purpose] = {
    "draining": "drain",
    "drain-stuck": "drain",
    "overload": "relieve",
    "rule-broken": "repair",
    "node-down": "failover",
    "failover": "failover",
    "power": "failover",
}


class CheckState(IntEnum):
    """The states of a Nagios plugin, with their exit codes."""

    OK = 0
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


def problem_lines(problems: Sequence[Problem]) -> Iterator[Text]:
    counts, seen, hidden = Counter(one.kind for one in problems), Counter[str](), []
    for one in problems:
        seen[one.kind] += 1
        if counts[one.kind] > MOST_OF_A_KIND and seen[one.kind] > OF_A_CROWD:
            hidden.append(one.key)
            continue
        label = f"{one.severity.upper()}: "
        inside = "In Kubernetes: " if one.layer == "inner" else ""
        is_dated = one.since is None or one.kind == "node-down"  # its first sentence says when
        began = "" if is_dated else Cause(Trouble.BEGAN_AT, since=one.since)
        yield line((label, STYLES[one.severity]), inside, Cause.all(one.reason, began))
        yield line(" " * len(label), one.next_step)
    if hidden:
        yield line(Cause(Trouble.FURTHER_PROBLEMS, count=len(hidden), keys=hidden))
    if problems:
        yield line()


def problem_entries(problems: Sequence[Problem]) -> Iterator[dict[str, object]]:
    """With the keys of a plan's `unresolved` too, which has an entry for each workload out of place."""
    for one in problems:
        entry = to_json(one, COMMAND_VOICE.get()) | {
            "purpose": "balance" if one.key.endswith("/pressure") else PURPOSES.get(one.kind, "balance"),
            "proven": one.kind == "power",
        }
        if rule := one.reason.find(Wrong.RULE_VIOLATED) if isinstance(one.reason, Cause) else None:
            yield entry | {"rule": rule["rule"]}
        elif entry["purpose"] in ("drain", "repair"):
            for each in to_json(one.workloads):
                yield entry | {"node": one.nodes[0], "workload": each["id"], "workloads": [each]}
        else:
            yield entry | ({"node": one.nodes[0]} if len(one.nodes) == 1 else {})


def check_state(problems: Sequence[Problem]) -> CheckState:
    """Missing metrics hide whatever else is wrong, so with nothing else the state is unknown."""
    troubles = [one for one in problems if one.is_trouble]
    if any(one.severity == "critical" for one in troubles):
        return CheckState.CRITICAL
    if any(one.kind != "metrics-missing" for one in troubles):
        return CheckState.WARNING
    return CheckState.UNKNOWN if troubles else CheckState.OK


def check_line(state: CheckState, text: Reason, figures: str = "") -> Text:
    return line(f"TRIMTAB {state.name} - {_without_bars(text)}", figures and f" | {figures}")


def check_lines(problems: Sequence[Problem], verdict: Reason, fullest: Mapping[str, float]) -> Iterator[Text]:
    counts = Counter(one.severity for one in problems)
    figures = [f"{severity}={counts[severity]}" for severity in ("critical", "warning")]
    figures += (f"max_{name}={number_text(load).replace(',', '')}%" for name, load in fullest.items())
    yield check_line(check_state(problems), verdict, " ".join(figures))
    for one in [one for one in problems if one.is_trouble][:MOST_SHOWN]:
        yield line(f"{one.severity.upper()}: {_without_bars(one.told)}")


def _without_bars(text: Reason) -> str:
    """A bar begins a plugin's figures."""
    return line(text).plain.replace("|", "/")
