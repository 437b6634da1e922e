"""What stands behind m_opt_advice(), whichever advisor answers."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from trimtab.model.errors import TrimtabError
from trimtab.model.scaling import Advice, AdvisorSetup, Answer, Sample
from trimtab.model.wording import listed
from trimtab.scaling.decision import Inputs
from trimtab.scaling.policy import MAX_SAMPLES, Policy
from trimtab.scaling.readings import reading


def sample_of(policy: Policy, inputs: Inputs) -> Sample | None:
    """This round's figures for an advisor. None if there is none to tell, or its nodes could not be read."""
    group = next(filter(policy.advises, policy.nodes), None)
    if group is None or "optimizer" in policy.dry_run:
        return None
    if (members := inputs.members_of(policy, group.name)) is None:
        return None
    figures = (_figures(policy, prefix, inputs.answers) for prefix in policy.advisor_prefixes)
    return Sample(inputs.now, max(len(members), 1), *figures)


def lacking(setup: AdvisorSetup, sample: Sample) -> list[str]:
    inputs = [name for name in setup.inputs if name not in sample.inputs]
    return inputs + [metric.name for metric in setup.targets if metric.name not in sample.targets]


def with_sample(samples: tuple[Sample, ...], sample: Sample) -> tuple[Sample, ...]:
    """The commonest count gives up its oldest sample, so that a quiet night does not erase the day."""
    if len(samples) >= MAX_SAMPLES:
        commonest = Counter(one.nodes for one in samples).most_common(1)[0][0]
        index = next(index for index, one in enumerate(samples) if one.nodes == commonest)
        samples = samples[:index] + samples[index + 1 :]
    return (*samples, sample)


def advice_on(
    setup: AdvisorSetup, sample: Sample | None, count: int, ask: Callable[[Sample], Advice]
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
