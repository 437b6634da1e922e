"""Tests assert on causes. Only those in tests/text know the wording."""

from trimtab.model.cause import Cause
from trimtab.model.kinds.run import RunSummary


def causes_in(*values):
    """Every cause in these reasons, lists of reasons, or JSON causes; outermost first."""
    for value in values:
        if isinstance(value, dict):
            value = Cause.from_json(value)
        if isinstance(value, Cause):
            yield from value.walk()
        elif isinstance(value, list | tuple):
            yield from causes_in(*value)


def kinds(*values):
    return [cause.kind for cause in causes_in(*values) if cause.kind != "all"]


def quoted(*values):
    """The words in them that are not ours, such as a platform's error."""
    texts = [one for cause in causes_in(*values) for one in cause.because if isinstance(one, str)]
    return " ".join([*(one for one in values if isinstance(one, str)), *texts])


def has(value, kind, **facts):
    """Whether a cause of that kind has these facts. Workloads are given by id, and lists as lists."""
    found = (cause for cause in causes_in(value) if cause.kind == kind)
    return any(all(_plain(one.facts.get(name)) == fact for name, fact in facts.items()) for one in found)


def remedies(*values):
    return [(one.setting, one.value) for cause in causes_in(*values) for one in cause.remedies]


def _plain(fact):
    return [_plain(item) for item in fact] if isinstance(fact, tuple) else getattr(fact, "id", fact)


def made(verdict):
    """How many moves a run's verdict counts as made."""
    return sum(cause["moves"] for cause in causes_in(verdict) if cause.kind == RunSummary.MOVES_MADE)


def emptied(verdict):
    """The nodes that a drain's verdict calls empty, and the moves that it took."""
    nodes = [
        name
        for cause in causes_in(verdict)
        if cause.kind == RunSummary.NODES_EMPTY
        for name in cause["nodes"]
    ]
    return nodes, made(verdict)


def logged(records):
    """The JSON cause of each log record that has one."""
    return [record.fields["cause"] for record in records if hasattr(record, "fields")]
