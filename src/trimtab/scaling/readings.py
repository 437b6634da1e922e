"""The value of a query in this round, or why it has none."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from trimtab.model.scaling import Answer, Series
from trimtab.scaling.policy import Policy

NOT_ASKED = Answer(error="there was no answer")


@dataclass(frozen=True, slots=True)
class Reading:
    value: Any  # None if the query failed or was empty
    gap: Literal["failed", "empty", "nan", "infinite"] | None = None
    remark: str = ""  # about the gap, or about series that were passed over

    @property
    def recorded(self) -> Any:
        """As JSON data, which has no NaN."""
        return str(self.value) if self.gap in ("nan", "infinite") else self.value


def reading(policy: Policy, name: str, answers: Mapping[str, Answer]) -> Reading:
    query, answer = policy.queries[name], answers.get(name)
    if answer is None and name not in policy.asked:
        if not isinstance(query.fixed, float | None):
            return Reading(query.fixed)
        answer = Answer() if query.fixed is None else Answer.of(query.fixed)
    answer = answer or NOT_ASKED
    if answer.error is not None:
        return Reading(None, "failed", f"{name} failed: {answer.error}")
    series = answer.series
    if query.label:
        return Reading([one.labels[query.label] for one in series if query.label in one.labels])
    if not series:
        return Reading(None, "empty", f"{name} has no data")
    for one in series:
        if not one.usable:
            return _unusable(name, one)
    if len(series) > 1:
        return Reading(series[0].value, None, f"{name} has {len(series):,} series; aggregate it to one")
    return Reading(series[0].value)


def _unusable(name: str, series: Series) -> Reading:
    labels = ",".join(f'{label}="{value}"' for label, value in series.labels.items())
    where = f" for {{{labels:.200}}}" if labels else ""
    if math.isnan(series.value):
        return Reading(series.value, "nan", f"{name} is NaN{where}")
    return Reading(series.value, "infinite", f"{name} is infinite{where}")
