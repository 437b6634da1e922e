"""What stands behind m_opt_advice(). The built-in advisor learns how targets rise with the load per node."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.autoscaling.policy.decision import Inputs, reading
from trimtab.autoscaling.policy.policy import MAX_SAMPLES, Policy
from trimtab.model.errors import TrimtabError
from trimtab.model.scaling import Advice, AdvisorSample, AdvisorSetup, Answer, Metric
from trimtab.model.wording import listed

Floats = NDArray[np.float64]

FEWEST_SAMPLES = 20
FOLDS = 4
RELIABLE = 50
POWERS = (1, 2, 4)  # a straight line, as for CPU, and two that bend upwards, as for latency


@dataclass(frozen=True, slots=True)
class Curve:
    """target = offset + slope * (load per node / heaviest) ** power"""

    load: str  # the input that explains the target best
    heaviest: float  # the most load per node that was seen
    power: int
    slope: float
    reliability: float

    def expected(self, metric: Metric, sample: AdvisorSample, nodes: int) -> float:
        """Starts from the value measured now, so only the change is predicted."""
        load = max(sample.inputs[self.load], 0) / self.heaviest
        with np.errstate(all="ignore"):
            then, now = np.power([load / nodes, load / sample.nodes], self.power)
            return sample.targets[metric.name] + float(self.slope * (then - now))


def advise(
    setup: AdvisorSetup, samples: Sequence[AdvisorSample], sample: AdvisorSample, count: int, frozen: bool
) -> Advice:
    """`sample` is complete. While `frozen`, the last change has yet to show, and no other is advised."""
    if not setup.inputs or not setup.targets:
        return Advice(False, count, error="the policy gives the advisor no input or no target")
    required = int(
        min(max(setup.constants.get("training_samples_required", 300), FEWEST_SAMPLES), MAX_SAMPLES)
    )
    if len(samples) < required:
        return Advice(False, count, error=f"still learning: {len(samples)} of {required} samples")
    curves = {}
    for metric in setup.targets:
        curve = _learn(metric, setup.inputs, samples)
        if curve is None or curve.reliability < RELIABLE:
            cause = f"{metric.name} does not reliably rise with any input per node"
            return Advice(False, count, "production", curve.reliability if curve else 0, cause)
        curves[metric] = curve
    if not frozen:
        count = _best_count(setup, curves, sample, [one.nodes for one in samples])
    return Advice(True, count, "production", min(curve.reliability for curve in curves.values()))


def _best_count(
    setup: AdvisorSetup, curves: dict[Metric, Curve], sample: AdvisorSample, seen: list[int]
) -> int:
    """The smallest step back into the band, and no more than one beyond the counts that were seen."""

    def too_high(nodes: int) -> bool:
        return not all(curve.expected(one, sample, nodes) <= one.highest for one, curve in curves.items())

    def too_low(nodes: int) -> bool:
        return all(curve.expected(one, sample, nodes) < one.lowest for one, curve in curves.items())

    best = sample.nodes
    most = min(best + int(setup.constants.get("max_upscale_delta", 6)), max(*seen, best) + 1)
    fewest = max(best - int(setup.constants.get("max_downscale_delta", 6)), min(*seen, best) - 1)
    if too_high(best):
        while best < min(most, setup.max_nodes) and too_high(best):
            best += 1
    else:
        while best > max(fewest, setup.min_nodes, 1) and too_low(best) and not too_high(best - 1):
            best -= 1
    return best


def _learn(metric: Metric, inputs: Sequence[str], samples: Sequence[AdvisorSample]) -> Curve | None:
    """Each stretch of time is predicted from the others: neighbouring samples are too alike to test on."""
    values = np.array([one.targets[metric.name] for one in samples])
    shapes: dict[tuple[str, float, int], Floats] = {}
    for name in inputs:
        loads = np.array([max(one.inputs[name], 0) / one.nodes for one in samples])
        if (heaviest := float(loads.max())) > 0:
            shapes |= {(name, heaviest, power): (loads / heaviest) ** power for power in POWERS}
    everything = np.arange(len(values))
    error = spread = 0.0
    with np.errstate(all="ignore"):
        for held_out in np.array_split(everything, FOLDS):
            rest = np.delete(everything, held_out)
            predicted: Floats | float = float(values[rest].mean())
            if fit := _best_fit(shapes, values, rest):
                predicted = fit[1] + fit[2] * shapes[fit[0]][held_out]
            error += float(np.square(values[held_out] - predicted).sum())
            spread += float(np.square(values[held_out] - values.mean()).sum())
        fit = _best_fit(shapes, values, everything)
    if fit is None or not 0 < spread < np.inf:
        return None
    return Curve(*fit[0], slope=fit[2], reliability=round(100 * max(0, 1 - error / spread), 1))


def _best_fit(
    shapes: dict[tuple[str, float, int], Floats], values: Floats, rows: NDArray[np.intp]
) -> tuple[tuple[str, float, int], float, float] | None:
    """The shape that explains most while rising, with its offset and slope."""
    best, most = None, 0.0
    mean = values[rows].mean()
    for key, shape in shapes.items():
        centre = shape[rows].mean()
        centred = shape[rows] - centre
        together, apart = centred @ (values[rows] - mean), centred @ centred
        if together > 0 and apart > 1e-12 and together**2 / apart > most:
            slope, most = together / apart, together**2 / apart
            best = key, float(mean - slope * centre), float(slope)
    return best


def sample_of(policy: Policy, inputs: Inputs) -> AdvisorSample | None:
    """This round's figures for an advisor. None if there is none to tell, or its nodes could not be read."""
    group = next(filter(policy.advises, policy.nodes), None)
    if group is None or "optimizer" in policy.dry_run:
        return None
    if (members := inputs.members_of(policy, group.name)) is None:
        return None
    figures = (_figures(policy, prefix, inputs.answers) for prefix in policy.advisor_prefixes)
    return AdvisorSample(inputs.now, max(len(members), 1), *figures)


def lacking(setup: AdvisorSetup, sample: AdvisorSample) -> list[str]:
    inputs = [name for name in setup.inputs if name not in sample.inputs]
    return inputs + [metric.name for metric in setup.targets if metric.name not in sample.targets]


def with_sample(samples: tuple[AdvisorSample, ...], sample: AdvisorSample) -> tuple[AdvisorSample, ...]:
    """The commonest count gives up its oldest sample, so that a quiet night does not erase the day."""
    if len(samples) >= MAX_SAMPLES:
        commonest = Counter(one.nodes for one in samples).most_common(1)[0][0]
        index = next(index for index, one in enumerate(samples) if one.nodes == commonest)
        samples = samples[:index] + samples[index + 1 :]
    return (*samples, sample)


def advice_on(
    setup: AdvisorSetup, sample: AdvisorSample | None, count: int, ask: Callable[[AdvisorSample], Advice]
) -> Advice:
    """Advice that is not valid names the present count, for rules that do not look."""
    if sample is None:
        return Advice(False, count, error="the optimizer is in m_dryrun, or the nodes could not be read")
    if absent := lacking(setup, sample):
        return Advice(False, count, error=f"there is no value for {listed(absent)}")
    try:
        advice = ask(sample)
    except TrimtabError as error:
        return Advice(False, count, error=str(error))
    return advice if advice.valid else replace(advice, nodes=count)


def reply_of(advice: Advice) -> dict[str, Any]:
    """Under the optimizer's keys and Policy Keeper's older ones."""
    error = advice.error or "no error"
    return {
        "valid": advice.valid,
        "phase": advice.phase,
        **dict.fromkeys(("vm_number", "vmnumber"), advice.nodes),
        **dict.fromkeys(("reliability", "confident"), advice.reliability),
        **dict.fromkeys(("error_msg", "errmsg"), error),
    }


def _figures(policy: Policy, prefix: str, answers: Mapping[str, Answer]) -> dict[str, float]:
    values = {
        name: reading(policy, name, answers).value for name in policy.queries if name.startswith(prefix)
    }
    return {
        name.removeprefix(prefix): value
        for name, value in values.items()
        if isinstance(value, float) and math.isfinite(value)
    }
