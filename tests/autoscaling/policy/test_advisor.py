import math
import random

import pytest

from tests.autoscaling.policy.rig import EMPTY, group, members, policy_text
from trimtab.autoscaling.policy.advisor import advise, with_sample
from trimtab.autoscaling.policy.loader import load_policy
from trimtab.config.optimizer import OptimizerPrefixes
from trimtab.model.errors import Transient
from trimtab.model.scaling import Advice, AdvisorSample, AdvisorSetup, Metric

FOLLOW = "m_node_count = m_opt_advice()['vm_number']"
QUERIES = {
    "m_opt_input_R": "up",
    "m_opt_target_query_L": "up",
    "m_opt_target_minth_L": 1,
    "m_opt_target_maxth_L": 2,
}


def latency(load, nodes):
    """A queue, which is none of the advisor's own curves."""
    return 0.5 / (1 - min(load / nodes / 100, 0.95))


def history(respond):
    chance = random.Random(1)
    for index in range(300):
        nodes = 2 + index // 10 % 9
        load = nodes * chance.uniform(10, 88)
        yield AdvisorSample(
            index, nodes, {"R": load, "X": chance.random()}, {"L": respond(load, nodes, chance)}
        )


QUEUEING = list(history(lambda load, nodes, chance: latency(load, nodes) * chance.gauss(1, 0.05)))


def advice_at(load, nodes, samples=QUEUEING, frozen=False, **constants):
    setup = AdvisorSetup(constants, 1, 20, ("X", "R"), (Metric("L", 1, 2),))
    return advise(
        setup,
        samples,
        AdvisorSample(0, nodes, {"R": load, "X": 0.5}, {"L": latency(load, nodes)}),
        nodes,
        frozen,
    )


@pytest.mark.parametrize(("load", "start"), [(430, 5), (300, 10), (700, 8), (130, 9)])
def test_following_the_advice_ends_in_the_band_and_stays(load, start):
    counts = [start]
    for _ in range(6):
        counts.append(advice_at(load, counts[-1]).nodes)
    assert 1 <= latency(load, counts[-1]) <= 2
    assert counts in (sorted(counts), sorted(counts, reverse=True))
    assert counts[-1] == counts[-2]


def test_steps_are_bounded_by_the_policy_the_freeze_and_experience():
    assert advice_at(100, 10, max_downscale_delta=2).nodes == 8
    assert advice_at(100, 10, frozen=True).nodes == 10
    assert (
        advice_at(100, 10, [one for one in QUEUEING if one.nodes > 8], training_samples_required=20).nodes
        == 8
    )


@pytest.mark.parametrize(
    "respond",
    [
        lambda _, __, chance: chance.uniform(0, 5),
        lambda *_: 3.0,
        lambda load, n, _: 9 - load / n / 10,
        lambda *_: 1e308,
    ],
)
def test_a_target_that_nodes_do_not_help_gets_no_advice(respond):
    advice = advice_at(430, 5, list(history(respond)))
    assert (advice.valid, advice.nodes) == (False, 5)
    assert advice.reliability < 10


def test_a_shared_trend_is_not_taken_for_knowledge():
    """Both step up once, half-way. A fit scored on its own samples would call that near perfect."""
    samples = [
        AdvisorSample(i, 4, {"R": 100 + 200 * (i > 260), "X": 0}, {"L": 1 + 2 * (i > 260)})
        for i in range(300)
    ]
    assert not advice_at(300, 4, samples).valid


def test_samples_are_bounded_and_rare_counts_survive():
    samples = (*QUEUEING[:5], *[AdvisorSample(0, 1, {}, {})] * 995)
    for _ in range(20):
        samples = with_sample(samples, AdvisorSample(1, 1, {}, {}))
    assert (len(samples), samples[:5]) == (1000, tuple(QUEUEING[:5]))


def test_it_learns_without_moving_anything_and_then_advises(rig):
    constants = {"m_opt_init_training_samples_required": "60"}
    run = rig(nodes=[group("a", FOLLOW)], queries=QUERIES, constants=constants, count=4)
    for index in range(60):
        load = 220 + 130 * math.sin(index / 2)
        decision = run.one(m_opt_input_R=load, m_opt_target_query_L=latency(load, 4))
        assert (decision.count, decision.inputs["m_opt_advice"]["valid"]) == (4, False)
    assert run.one(m_opt_input_R=340, m_opt_target_query_L=latency(340, 4)).count == 5


def test_incomplete_and_unsettled_samples_are_not_learnt(rig):
    run = rig(nodes=[group("a", FOLLOW)], queries=QUERIES)
    run.one(m_opt_input_R=1, m_opt_target_query_L=1)
    run.one(m_opt_input_R=math.nan, m_opt_target_query_L=1)
    run.members["a"] = members(2)
    run.one(m_opt_input_R=1, m_opt_target_query_L=1)
    assert run.state.samples == ()


def test_an_external_optimizer_answers_under_both_sets_of_keys_but_not_without_data(rig):
    run = rig(nodes=[group("a", FOLLOW)], queries=QUERIES, advice=lambda: Advice(True, 1, "production", 80))
    assert run.one(m_opt_input_R=EMPTY, m_opt_target_query_L=1).count == 3
    reply = run.one(m_opt_input_R=1, m_opt_target_query_L=1).inputs["m_opt_advice"]
    assert (reply["vmnumber"], reply["confident"], reply["errmsg"], run.state.samples) == (
        1,
        80,
        "no error",
        (),
    )


def test_an_optimizer_that_is_down_or_invalid_advises_the_present_count(rig):
    def down():
        raise Transient("no reply")

    for advice in (down, lambda: Advice(False, 0)):
        run = rig(nodes=[group("a", FOLLOW)], queries=QUERIES, advice=advice)
        assert run.one(m_opt_input_R=1, m_opt_target_query_L=1).outcome == "steady"


def test_the_prefixes_are_the_configs():
    queries = {"in_R": "up", "t_query_L": "up", "t_minth_L": 1, "t_maxth_L": 2}
    text = policy_text(nodes=[group("a", FOLLOW)], queries=queries)
    policy = load_policy(text.encode(), prefixes=OptimizerPrefixes(input="in_", target="t_"))
    assert (policy.advisor.inputs, policy.advisor.targets) == (("R",), (Metric("L", 1, 2),))
    assert list(policy.asked) == ["in_R", "t_query_L"]
