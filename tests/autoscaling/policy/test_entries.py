"""What an entry under `scaling` may say, by who reads it."""

import itertools

import pytest

from tests.autoscaling.policy.rig import FAILED, group, policy_text
from trimtab.autoscaling.policy.loader import load_policy, warnings_of
from trimtab.model.errors import InputError


def load(*services, nodes=(), constants=None, **options):
    return load_policy(policy_text(services, nodes, constants=constants).encode(), "p.yaml", **options)


def test_proxmox_is_an_orchestrator_of_its_own():
    policy = load(nodes=[group(orchestrator="Proxmox")], constants={"m_dryrun": ["proxmox"]})
    assert (policy.nodes[0].orchestrator, policy.nodes[0].dry_run) == ("proxmox", True)
    assert warnings_of(policy) == []


@pytest.mark.parametrize("written", [["tofu", "k8s"], ["OpenTofu", "Kubernetes"], "k8s, terraform"])
def test_a_dry_run_takes_any_name_of_its_system(written):
    policy = load(group(), nodes=[group("kiln", orchestrator="tofu")], constants={"m_dryrun": written})
    assert [one.dry_run for one in policy.groups] == [True, True]


def test_a_misspelt_dry_run_is_refused_except_where_it_was_always_ignored():
    with pytest.raises(InputError, match=r"line \d+: m_dryrun: .*did you mean 'terraform'"):
        load(group(), constants={"m_dryrun": ["terrafrom"]})
    for name, origin in (("terrafrom", "drop-in"), ("terrafrom", "resumed"), ("swarm", "new")):
        policy = load(group(), constants={"m_dryrun": [name]}, origin=origin)
        assert not policy.dry_run and "is ignored" in warnings_of(policy)[0]


def test_an_unknown_orchestrator_is_refused():
    with pytest.raises(InputError, match=r"line \d+: orchestrator: should be .*did you mean 'proxmox'"):
        load(nodes=[group(orchestrator="proxmux")])


@pytest.mark.parametrize("origin", ["drop-in", "resumed"])
def test_an_unknown_orchestrator_means_occopus_where_it_always_did(origin):
    policy = load(nodes=[group(orchestrator="cloudsigma")], origin=origin)
    assert policy.nodes[0].orchestrator == "occopus"
    assert "means Occopus" in warnings_of(policy)[0]


@pytest.mark.parametrize("origin", ["new", "drop-in"])
def test_a_target_needs_a_maximum(origin):
    entry = {"name": "kiln", "target": {"query": "A", "per_instance": 10}}
    with pytest.raises(InputError, match="kiln has a target, so it needs max_instances"):
        load(nodes=[entry], origin=origin)
    assert load(nodes=[entry], origin="resumed").nodes[0].maximum == 1


@pytest.mark.parametrize("code", [{"scaling_rule": "m_node_count = 9"}, {"target": "A"}])
def test_a_rule_without_a_maximum_stays_at_its_minimum(code):
    assert load(nodes=[{"name": "kiln", "min_instances": 2, **code}]).nodes[0].maximum == 2


@pytest.mark.parametrize(
    ("line", "wakes"), [("print 'a'", True), ("print('a')", False), ("print (1), 2", False)]
)
def test_a_rule_that_python_3_could_not_run_is_said_to_wake(line, wakes):
    warnings = warnings_of(load(group(rule=f"m_container_count = 2\n{line}")))
    assert ["never ran" in one for one in warnings] == [True] * wakes


def test_two_entries_run_in_turn(rig):
    first = group("a", "m_node_count = 2\nprint('one')\nm_userdata = A")
    decision = rig(nodes=[first, group("a", "m_node_count += m_userdata + B\nprint('two')")]).one(A=1, B=4)
    assert (decision.before, decision.count, decision.printed) == (3, 7, "one\ntwo\n")
    assert decision.inputs.keys() >= {"A", "B"}


def test_the_last_entry_has_the_last_word_and_its_limits(rig):
    assert rig(group(rule="m_container_count = 9"), group(high=5)).one().count == 5


def test_two_entries_both_hear_an_alert_once(rig):
    run = rig("m_container_count += hot", "m_container_count += 2 * hot")
    run.alert()
    assert [run.one().count for _ in range(2)] == [6, 6]


def test_one_entrys_missing_data_keeps_the_other_from_shrinking(rig):
    for codes in itertools.permutations(["m_container_count = A", "m_container_count = 1"]):
        decision = rig(*codes).one(A=FAILED)
        assert (decision.count, decision.outcome) == (3, "missing")


def test_one_entrys_failure_shows_and_stops_no_other(rig):
    run = rig("1 / 0", "m_container_count = 5")
    assert [(one.count, one.outcome) for one in (run.one(), run.one())] == [(5, "grow"), (5, "failed")]


@pytest.mark.parametrize(
    ("second", "count", "drop"),
    [("m_node_count += 4", 2, ("n1",)), ("m_nodes_todrop = ['n1', 'n2', 'n3']", 1, ("n1", "n2"))],
)
def test_nodes_that_an_entry_drops_stay_dropped(rig, second, count, drop):
    decision = rig(nodes=[group("a", "m_nodes_todrop = ['n1']"), group("a", second)]).one()
    assert (decision.count, decision.drop) == (count, drop)


@pytest.mark.parametrize(
    "second", [{"namespace": "other"}, {"kind": "Rollout"}, {"target": {"query": "A", "value": 1}}]
)
def test_only_rules_for_the_same_thing_may_have_two_entries(second):
    with pytest.raises(InputError, match="web is already scaled by the entry on line"):
        load(group(), group(**second))


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ({"kind": "a/b"}, "kind: should be"),
        ({"fallback": 11}, "fallback.count: should be at most max_instances"),
        ({"target": [{"query": "A", "value": 1}, {"query": "C", "value": 1}]}, "should be a name"),
        ({"target": [{"query": "A", "value": 1}, {"query": "B"}]}, r"target\[1\]: needs either"),
        ({"target": {"query": "A", "value": 1, "up": {"by": "0%"}}}, "target.up.by: should be"),
        ({"target": {"query": "A", "value": 1, "up": {"by": 1.5}}}, "target.up.by: should be"),
        ({"target": {"query": "A", "value": 1, "up": {"after": "5 min"}}}, "target.up.after: .*5m"),
        ({"target": {"query": "A", "value": 1, "alive": "B"}}, "alive has a meaning only with missing: idle"),
        ({"target": {"query": "A", "value": 1, "missing": "idle", "alive": "C"}}, "target.alive of web"),
    ],
)
def test_errors_name_the_key(entry, error):
    with pytest.raises(InputError, match=rf"line \d+: .*{error}"):
        load(group(**entry))
