"""Targets and rules that look ahead."""

import pytest

from tests.autoscaling.policy.rig import FAILED, START, group, policy_text
from trimtab.autoscaling.policy.loader import load_policy, warnings_of
from trimtab.autoscaling.policy.lookahead import QueryForecasts
from trimtab.model.errors import InputError
from trimtab.model.scaling import Answer

DAY = 86400


def ahead(forecast=True, low=1, **more):
    target = {"query": "A", "per_instance": 10, "down": {"after": 0}, "forecast": forecast, **more}
    return group("web", None, low, 1000, target=target)


def expecting(run, value, seconds=300):
    run.forecasts = {("A", seconds): value}
    return run


@pytest.mark.parametrize(("expected", "count"), [(200, 20), (30, 10)])
def test_a_target_provides_for_the_forecast_and_never_for_less_than_now(rig, expected, count):
    decision = expecting(rig(ahead(), count=10), expected).one(A=100)
    assert (decision.count, decision.inputs) == (count, {"A": 100, "forecast": expected})


def test_without_a_trusted_forecast_it_is_the_plain_target(rig):
    decision = rig(ahead({"capacity": 20}), count=10).one(A=150)
    assert (decision.count, decision.inputs["forecast"]) == (15, None)


def test_a_forecast_does_not_stand_in_for_missing_data(rig):
    decision = expecting(rig(ahead({"capacity": 20}), count=10), 0).one(A=FAILED)
    assert (decision.count, decision.outcome) == (10, "missing")


def test_with_a_capacity_it_spends_what_it_saved_on_a_cushion_and_no_more(rig):
    run = expecting(rig(ahead({"capacity": 20}), count=100), 1000)
    counts = [run.one(600, A=1000).count for _ in range(600)]
    assert counts[0] == 50
    assert counts == sorted(counts)
    assert 98 <= counts[-1] <= 100


@pytest.mark.parametrize(("figure", "is_surge"), [(2000, False), (4000, True)])
def test_a_surge_gets_the_headroom_of_the_plain_target_once_it_has_lasted(rig, figure, is_surge):
    run = expecting(rig(ahead({"capacity": 20}), count=100), figure)
    counts = [run.one(60, A=figure).count for _ in range(30)]
    assert counts[0] == figure / 20
    assert (counts[-1] == figure / 10) is is_surge


def test_busy_hours_get_more_of_the_cushion(rig):
    def cushion(figure):
        run = expecting(rig(ahead({"capacity": 20}), count=100), 1000)
        for _ in range(200):
            run.one(600, A=1000)
        expecting(run, figure)
        return [run.one(600, A=figure).count for _ in range(6)][-1] - figure / 20

    assert cushion(1500) > 1.3 * cushion(750)


def test_it_still_scales_to_zero(rig):
    assert expecting(rig(ahead({"capacity": 20}, low=0)), 0.01).one(A=0).count == 0


def test_a_rule_gets_the_forecast_or_else_the_present_value(rig):
    run = rig(group(rule='m_container_count = forecast("A", 600)'))
    assert not warnings_of(run.policy)
    assert run.one(A=4).count == 4
    decision = expecting(run, 9, seconds=600).one(A=4)
    assert (decision.count, decision.inputs) == (9, {"A": 4, "forecast(A, 600)": 9})
    assert expecting(run, 1, seconds=600).one(A=FAILED).count == 9


def test_a_rule_may_have_a_function_of_that_name(rig):
    run = rig(group(rule="def forecast(x):\n    return 2 * x\nm_container_count = forecast(A)"))
    assert run.one(A=4).count == 8


@pytest.mark.parametrize(
    ("service", "cause"),
    [
        (group(rule="m_container_count = forecast(A)"), 'write forecast\\("QUERY"\\)'),
        (group(rule='m_container_count = forecast("AA")'), "did you mean 'A'"),
        (ahead(per_instance=None, value=5), "only a total"),
        (ahead({"capacity": 5}), "below per_instance"),
        (ahead("perhaps"), "forecast"),
    ],
)
def test_a_forecast_that_cannot_work_is_refused_at_load(service, cause):
    with pytest.raises(InputError, match=cause):
        load_policy(policy_text([service]).encode())


def test_foresight_learns_a_daily_rush_from_the_past():
    def load(moment):
        return 500.0 if moment % DAY in range(180, 3600) else 50.0

    now = START + 5 * DAY
    foresight = QueryForecasts(load_policy(policy_text([ahead()]).encode()), now)
    assert foresight.forecasts(now - 60, {"A": Answer.of(50.0)}) == {}
    foresight.recall("A", [(moment, load(moment)) for moment in range(START, now, 60)])
    assert foresight.forecasts(now, {"A": Answer.of(50.0)})["A", 300] > 400
    assert foresight.forecasts(now + 15, {"A": FAILED}) == {}
