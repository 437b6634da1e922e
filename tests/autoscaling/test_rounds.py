import json

import pytest

from tests.autoscaling.policy.rig import group, policy_text
from tests.autoscaling.world import logged
from tests.support.causes import has, kinds, quoted
from tests.support.command import trimtab_in_process
from trimtab.autoscaling import decision_journal
from trimtab.execution.errors import JournalError
from trimtab.model.cause import Cause
from trimtab.model.errors import Refused, Transient
from trimtab.model.kinds.problems import NextStep
from trimtab.model.kinds.scaling import (
    Decided,
    Resize,
    RoundWarning,
    RuleVerdict,
    ScalerState,
)
from trimtab.model.scaling import Advice, AlertNotice, Answer
from trimtab.text.say import say
from trimtab.web.metrics import scaling_exposition

HOT = [AlertNotice("hot", True)]
ON_ALERT, AS_A = "if hot: m_container_count += 1", "m_container_count = A"


def held_seconds(w):
    lines = scaling_exposition(w.scaler.overview(), w.clock.time()).decode().splitlines()
    return [float(line.split()[-1]) for line in lines if line.startswith("trimtab_scaling_held_seconds")]


def test_services_go_on_while_nodes_change_and_the_change_is_asked_for_once(world):
    w = world(nodes="m_node_count = A", web="m_container_count = m_node_count + B")
    w.jobs = []
    w.round(A=5, B=0)
    assert w.outside.counts["web"] == 5
    assert w.round(A=6, B=2)["worker"].result == "waiting"
    assert (w.outside.counts["web"], len(w.jobs), len(w.outside.machines)) == (7, 1, 3)
    w.jobs.pop()()
    w.jobs = None
    w.round()
    assert len(w.outside.machines) == 6


def test_counts_are_read_each_round_and_a_failed_read_changes_nothing(world):
    w = world(web=ON_ALERT)
    w.round()
    w.outside.counts["web"], w.outside.faults["replicas"] = 7, Transient("no answer")
    w.scaler.fire(HOT)
    assert w.round()["web"].decision.outcome == "unread"
    w.outside.faults.clear()
    w.round()
    assert w.outside.counts["web"] == 8


def test_an_alert_that_comes_while_a_round_acts_counts_once_in_the_next(world):
    w = world(web=ON_ALERT)
    w.restart().fire(HOT)
    w.outside.faults["scale"] = lambda: w.scaler.fire(HOT)
    w.round()
    w.outside.faults.clear()
    w.round(), w.round()
    assert w.outside.counts["web"] == 5


def test_an_alert_outlives_a_failed_change_and_a_restart_but_not_a_reset(world):
    w = world(web=ON_ALERT)
    w.restart().fire(HOT)
    w.outside.faults["scale"] = Transient("busy")
    assert w.round()["web"].result == "failed"
    w.outside.faults.clear()
    w.restart()
    w.round(), w.round()
    w.scaler.fire(HOT), w.scaler.reset()
    w.round()
    assert w.outside.counts["web"] == 4


@pytest.mark.parametrize(("away", "count"), [(30, 2), (3600, 3)])
def test_an_alert_from_before_a_long_stop_shrinks_nothing(world, away, count):
    w = world(web="m_container_count -= hot")
    w.round()
    w.scaler.fire(HOT), w.scaler.close(), w.restart()
    w.round(away)
    assert w.outside.counts["web"] == count


@pytest.mark.parametrize("restarts", [True, False])
def test_time_without_rounds_is_no_part_of_the_wait_to_shrink(world, restarts):
    w = world()
    target = {"query": "A", "per_instance": 1, "up": {"after": 100}, "down": {"after": 100}}
    w.text = policy_text([group(target=target)])
    w.round(A=1.0)
    if restarts:
        w.restart()
    assert [w.round(wait)["web"].decision.count for wait in (3600, 60, 60)] == [3, 3, 1]
    assert [w.round(200, A=5.0)["web"].decision.count for _ in range(2)] == [1, 5]


def test_a_policy_without_a_stack_is_called_by_its_file(world):
    w = world(web=AS_A)
    w.round(A=2)
    (runner,) = w.scaler.runners
    assert has(w.scaler.overview().status.verdict, ScalerState.POLICIES_RUN, policies=[runner.source])


def test_user_data_survives_a_restart_and_the_files_are_restored_at_the_end(world):
    w = world(web="m_userdata = m_container_count = (m_userdata or 0) + 1")
    w.round(), w.round()
    assert w.outside.installed == {"pk"}
    w.scaler.close()
    assert (w.outside.installed, list(w.platform.leases)) == (set(), ["groups"])
    w.restart()
    w.round()
    assert w.outside.counts["web"] == 3


def test_a_lasting_hold_is_visible_and_floods_nothing(world, caplog):
    w = world(web=AS_A)
    for _ in range(26):
        w.round(60)
    assert [(one["kind"], one.get("seconds")) for one in logged(caplog, "WARNING")] == [
        (Decided.COUNT_STAYS, None),
        (Decided.GROUP_HELD, 600),
        ("all", None),  # the problem, with its next step
        (Decided.GROUP_HELD, 1200),
    ]
    assert (held_seconds(w), len(w.alerts), len(w.journal()), len(w.journal(every=True))) == (
        [1500],
        1,
        1,
        26,
    )
    w.round(A=3)
    assert (held_seconds(w), len(w.journal())) == ([0], 2)


def test_restarts_add_nothing_to_the_history_and_a_hold_in_it_has_its_end(world):
    w = world(web=AS_A)
    w.round(A=5)
    del w.outside.values["A"]
    began = w.round()["web"].held_since
    w.restart()
    w.round()
    assert [one["held_until"] for one in w.scaler.runtime.records.changes(1)] == [None]
    for _ in range(4):
        w.restart()
        w.round(A=5)
    assert [one["outcome"] for one in w.journal()] == ["grow", "missing", "steady"]
    hold, change = w.scaler.runtime.records.changes(2)
    assert (hold["held_since"], hold["held_until"], change["count"]) == (began, began + 30, 5)


def test_a_prometheus_that_does_not_answer_is_one_problem_across_a_restart(world):
    w = world(nodes="m_node_count = A", web=AS_A)
    w.round(A=3)
    w.outside.ask = lambda queries: dict.fromkeys(queries, Answer(error="no answer"))
    w.round()
    [shown] = w.scaler.overview().status.problems
    assert (shown.key, kinds(shown.next_step)) == ("scaling/metrics-missing", [NextStep.CHECK_PROMETHEUS])
    w.round(60)
    w.restart()
    w.round()
    del w.outside.ask
    w.round()
    w.round(60)
    assert [one["phase"] for one in w.alerts if "problem" in one] == ["begins", "ends"]


def test_a_change_that_keeps_failing_is_one_hold(world, caplog):
    w = world(nodes="m_node_count = 4", web="m_container_count = 4")
    w.outside.faults = dict.fromkeys(("grow", "scale"), Refused("quota exceeded"))
    for _ in range(9):
        w.round()
    assert held_seconds(w) == [120, 120]
    assert (len(w.alerts), len(w.journal(name="web"))) == (2, 1)
    alert = next(one for one in w.alerts if one["decision"]["name"] == "worker")
    assert has(alert["cause"], Decided.CANNOT_SCALE, group="nodes/worker", before=3, count=4)
    assert kinds(alert["cause"])[2:4] == [RuleVerdict.RULE_ASKS, Resize.RESIZE_FAILED]
    assert quoted(alert["decision"]["detail_cause"]) == "quota exceeded"
    assert alert["text"] in caplog.text


def test_history_shows_decisions_with_their_inputs(world, tmp_path):
    w = world(web=AS_A)
    w.round(A=3), w.round(A=5), w.round()
    (config := tmp_path / "trimtab.yaml").write_text(json.dumps({"state_dir": str(w.folder / "one")}))
    latest, _ = json.loads(trimtab_in_process("policy", "history", "-c", config, "--json").stdout)[
        "decisions"
    ]
    assert (latest["before"], latest["count"], latest["result"], latest["inputs"]["A"]) == (3, 5, "done", 5)
    asked = Cause(RuleVerdict.RULE_ASKS, wanted=5)
    assert (latest["reason"], latest["cause"], latest["detail"]) == (say(asked), asked.as_json(), "")
    shown = trimtab_in_process("policy", "history", "-c", config, "--all", "--name", "web").stdout
    assert (shown.count("services/web"), shown.count("[A=5]")) == (3, 2)


def test_quiet_rounds_are_pruned_before_changes_and_all_in_time(world, monkeypatch):
    monkeypatch.setattr(decision_journal, "MOST_ROWS", 3)
    w = world(web=AS_A)
    for _ in range(7):
        w.round(600, A=5)
    assert [one["result"] for one in w.journal(every=True)] == ["done", "none", "none", "none"]
    w.round(91 * 86400)
    assert len(w.journal(every=True)) == 1


def test_nothing_changes_without_a_journal(world, monkeypatch):
    def full(*_):
        raise JournalError("the disk is full")

    w = world(web="m_container_count = 5", nodes="m_node_count = 5")
    monkeypatch.setattr(w.restart().runtime.records, "add", full)
    w.scaler.tick()
    assert "the disk is full" in quoted(w.scaler.overview().status.trouble)
    assert (w.outside.counts["web"], len(w.outside.machines)) == (3, 3)


def test_an_observer_decides_and_touches_nothing_until_it_is_told_to(world):
    w = world(web=AS_A, nodes="m_node_count = A", daemon={"observe_only": True})
    assert [one.result for one in w.round(A=5).values()] == ["observed"] * 2
    assert (w.outside.counts["web"], len(w.outside.machines)) == (3, 3)
    assert (w.outside.installed, w.platform.leases) == (set(), {})
    w.scaler.reconfigure(w.settings(daemon={}), None)
    w.round()
    w.scaler.reconfigure(w.settings(), None)
    w.round(A=7)
    assert (w.outside.counts["web"], len(w.outside.machines), list(w.platform.leases)) == (5, 5, ["groups"])


@pytest.mark.parametrize("machine", ["one", "two"])
def test_one_instance_scales_and_another_takes_over(world, machine):
    w = world(web="m_container_count += 1")
    w.round()
    other = w.instance(machine)
    other.tick()
    assert (other.overview().status.role, w.outside.counts["web"]) == ("standby", 4)
    w.scaler.close()
    other.tick()
    assert (other.overview().status.role, w.outside.counts["web"]) == ("leading", 5)


def test_a_round_that_outlasts_the_lead_changes_nothing(world):
    w = world(web="m_container_count += 1")
    w.round()
    w.outside.faults["replicas"] = lambda: (w.outside.faults.clear(), w.clock.sleep(99), other.tick())
    other = w.instance("two")
    w.round()
    assert (w.scaler.overview().status.role, w.outside.counts["web"]) == ("standby", 5)


def test_the_external_optimizer_is_started_once_it_answers_and_learns_whole_samples(world):
    class Optimizer:
        def start(self, setup):
            if not is_up:
                raise Transient("no answer")
            calls.append(setup.inputs)

        def learn(self, sample):
            calls.append((sample.nodes, sample.targets))

        def advice(self):
            return Advice(True, 4)

    queries = {"m_opt_input_N": "up", "m_opt_target_query_T": "up"}
    queries |= {"m_opt_target_minth_T": 1, "m_opt_target_maxth_T": 2}
    w = world(nodes="m_node_count = m_opt_advice()['vm_number']", queries=queries)
    w.optimizer, calls, is_up = Optimizer(), [], False
    w.round(m_opt_input_N=9.0)
    is_up = True
    w.round()
    assert (calls, len(w.outside.machines)) == ([("N",)], 3)
    w.round(m_opt_target_query_T=5.0)
    assert (calls[1:], len(w.outside.machines)) == ([(3, {"T": 5})], 4)


def test_a_forecast_starts_from_the_past_as_soon_as_that_can_be_read(world, caplog):
    w = world(web='m_container_count = round(forecast("A", 600))')
    rush = w.clock.time() + 1300
    w.outside.recorded = lambda moment: 9 if (moment - rush) % 86400 < 3600 else 2
    w.outside.faults["past"] = Transient("it is starting")
    assert w.round(A=2.0)["web"].decision.count == 2
    assert has(logged(caplog), RoundWarning.PAST_UNREAD, query="A")
    del w.outside.faults["past"]
    w.round(900)
    assert w.round(60)["web"].decision.count == 9
