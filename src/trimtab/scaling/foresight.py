"""Feeds the forecaster the queries that a policy looks ahead on."""

import math
from collections.abc import Mapping

from trimtab.forecasting.forecaster import Forecaster
from trimtab.forecasting.regression import Question
from trimtab.model.forecast import Samples
from trimtab.model.scaling import Answer
from trimtab.scaling.policy import Policy
from trimtab.scaling.readings import reading

STEPS = (60, 300, 1800)  # seconds
MOST_STEPS_AHEAD = 30


class Foresight:
    """It lives in memory only. After a start, `recall` gives it the past."""

    def __init__(self, policy: Policy, start: float) -> None:
        self._policy = policy
        self._asked = sorted({pair for group in policy.groups for pair in group.forecasts})
        self.queries = {name: policy.asked[name] for name, _ in self._asked if name in policy.asked}
        self._forecasters = {ahead: Forecaster[str](_question(ahead), start) for _, ahead in self._asked}

    def recall(self, query: str, samples: Samples) -> None:
        for name, ahead in self._asked:
            if name == query:
                self._forecasters[ahead].recall(name, samples)

    def forecasts(self, now: float, answers: Mapping[str, Answer]) -> dict[tuple[str, float], float]:
        """Takes a round's answers, and gives its `Inputs.forecasts`."""
        readings = {name: reading(self._policy, name, answers) for name in self.queries}
        usable = {
            name: one.value
            for name, one in readings.items()
            if isinstance(one.value, float) and not one.remark
        }
        for ahead, forecaster in self._forecasters.items():
            forecaster.note(
                now, {name: usable[name] for name, its in self._asked if its == ahead and name in usable}
            )
        found = ((name, ahead, self._forecasters[ahead].forecasts.get(name)) for name, ahead in self._asked)
        return {
            (name, ahead): forecast
            for name, ahead, forecast in found
            if forecast is not None and name in usable
        }


def _question(ahead: float) -> Question:
    step = next((step for step in STEPS if ahead <= step * MOST_STEPS_AHEAD), STEPS[-1])
    return Question(step, math.ceil(ahead / step) + 1, peak=True)  # the step under way counts too
