"""A pause for one service or node group."""

import json

import pytest

from tests.autoscaling.pod_world import PodWorld, entry
from tests.autoscaling.test_healing import LONG, is_unchanged, pool, with_dead
from tests.autoscaling.test_scale_in import AS_A, GUESTS, is_untouched
from tests.support.causes import has, logged
from tests.support.command import trimtab_in_process
from tests.support.fake_platform import guest
from trimtab.app import platforms
from trimtab.autoscaling.group_pauses import GroupPauses
from trimtab.autoscaling.problems import journalled_holds, scaling_problems
from trimtab.autoscaling.shared_pauses import Unheard
from trimtab.cli.commands import policy
from trimtab.model.errors import NotPermitted, Transient, Uncertain
from trimtab.model.kinds.group_pause import GroupPause
from trimtab.model.kinds.scaling import Shrink

pytestmark = pytest.mark.slow
__all__ = ["pool"]
WEB, WORKER = "services/web", "nodes/worker"
SOON = {"down": {"after": "2m"}}


def pauses(w):
    return GroupPauses(w.settings().state_dir, w.clock)


def command(w, *arguments, expect=0, machine="one", reaches=True):
    """With Policy Keeper's kind of config. Unless it `reaches` the cluster, there is no kubeconfig."""
    config = w.folder.with_name("config.yaml")
    config.write_text(f"swarm_endpoint: unused\nstate_dir: {w.settings(machine).state_dir}\n")
    with pytest.MonkeyPatch.context() as patch:
        if reaches:
            patch.setattr(platforms, "connect", w.connect)
        return trimtab_in_process("policy", *arguments, "-c", config, expect=expect)


def counts(w):
    return w.outside.counts["web"], len(w.outside.machines)


@pytest.fixture
def both(world):
    w = world(*GUESTS, nodes=AS_A, web="m_container_count = A")
    w.round(A=3)
    return w


@pytest.mark.parametrize(("name", "held"), [("web", (3, 4)), (WORKER, (4, 3)), (f"pk/{WEB}", (3, 4))])
def test_one_group_stays_through_a_restart_and_a_new_policy_until_it_is_resumed(both, name, held):
    assert "is paused" in command(both, "pause", name).stdout
    both.round(A=4)
    both.text = both.text.replace("= A", "= A + 0")
    both.restart()
    both.round()
    assert counts(both) == held
    assert "follows its policy again" in command(both, "resume", name).stdout
    both.round()
    assert counts(both) == (4, 4)
    assert "was not paused" in command(both, "resume", name).stdout


def test_a_pause_for_a_time_ends_by_itself_and_wakes_nobody(both):
    pauses(both).begin("pk", WEB, 900)
    both.watch(840, A=4)
    (problem,) = both.scaler.overview().status.problems
    assert (counts(both)[0], problem.severity) == (3, "info")
    both.round(120)
    assert (counts(both)[0], both.scaler.overview().status.problems) == (4, ())


def test_a_pause_shows_even_while_the_count_is_right(both):
    pauses(both).begin("pk", WEB)
    assert has(both.round()["web"].detail, GroupPause.GROUP_PAUSED, group=WEB)
    (journalled,) = scaling_problems(journalled_holds(both.scaler.runtime.records, 0))
    (tracked,) = both.scaler.overview().status.problems
    for problem in (journalled, tracked):
        assert problem.severity == "warning" and has(problem.reason, GroupPause.GROUP_PAUSED)
    assert f"policy resume pk/{WEB}" in command(both, "history").stdout.replace("\n", " ")


def test_the_command_says_when_the_pause_ends(both):
    paused = json.loads(command(both, "pause", "web", "--for", "2h", "--json").stdout)
    assert (paused["group"], paused["until"] - paused["since"]) == (WEB, pytest.approx(7200))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["pause", "wbe"], "did you mean 'web'"),
        (["resume", "../web"], "no service or node group"),
        (["pause", "web", "--for", "soon"], "--for"),
        (["pause", "web", "--for", "0"], "--for"),
    ],
)
def test_bad_input_pauses_nothing(both, arguments, said):
    assert said in command(both, *arguments, expect=2).stderr and not pauses(both).all()


def test_a_name_that_two_groups_share_must_be_spelt_out(world):
    w = world(*GUESTS, nodes=AS_A, web="pass")
    w.text = w.text.replace("web", "worker")
    w.round(A=3)
    assert "pk/nodes/worker or pk/services/worker" in command(w, "pause", "worker", expect=2).stderr


def test_a_pause_from_another_machine_holds_the_scaler_and_a_third_ends_it(both):
    assert "only" not in command(both, "pause", "worker", machine="laptop").stdout
    both.round(A=2)
    assert both.outside.destroyed == []
    assert "follows its policy again" in command(both, "resume", "worker", machine="desk").stdout
    both.round()
    assert len(both.outside.destroyed) == 1


def test_a_pause_set_while_no_scaler_runs_holds_the_next_on_any_machine_until_its_end(both):
    both.scaler.close()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(policy, "time", both.clock)
        command(both, "pause", "web", "--for", "10m")
    both.scaler = both.instance("two")
    assert both.round(A=4)["web"].result == "held"
    assert both.round(600)["web"].result == "done"


def test_a_pause_from_another_machine_reaches_a_drain_between_rounds(both):
    command(both, "pause", "worker", machine="laptop")
    both.scaler._renew_lease()
    assert has(both.scaler.runtime.why_paused("worker"), GroupPause.GROUP_PAUSED)


def refusing(error):
    def call(*_):
        raise error

    return call


@pytest.mark.parametrize("hindrance", ["no kubeconfig", "no answer", "no write"])
def test_without_the_cluster_it_holds_only_beside_the_scaler_and_says_so(both, hindrance):
    options = {"reaches": hindrance != "no kubeconfig"}
    with pytest.MonkeyPatch.context() as patch:
        if hindrance == "no answer":
            patch.setattr(both.platform, "read_lease", refusing(Transient("no host answers")))
        patch.setattr(both.platform, "swap_lease", refusing(NotPermitted("forbidden")))
        assert (
            "Nothing was paused"
            in command(both, "pause", "web", machine="laptop", expect=2, **options).stderr
        )
        assert "only this state directory" in " ".join(
            command(both, "pause", "web", **options).stdout.split()
        )
    assert both.round(A=4)["web"].result == "held"
    command(both, "resume", "web")
    assert both.round()["web"].result == "done"


def test_a_machine_that_once_scaled_takes_no_pause_that_nobody_would_read(both):
    both.scaler.close()
    command(both, "pause", "web", reaches=False, expect=2)
    assert pauses(both).all() == []


def test_a_scaler_that_may_not_read_the_pauses_offers_no_group(world):
    w = world(web="pass")
    read = w.platform.read_lease
    w.platform.read_lease = lambda name: ("", "") if name == "groups" else read(name)
    w.round()
    w.platform.read_lease = read
    command(w, "pause", "web", machine="laptop", expect=2)


def test_a_scaler_that_may_no_longer_read_the_pauses_keeps_them_and_warns(both, caplog):
    command(both, "pause", "worker", machine="laptop")
    both.round()
    read, swap = both.platform.read_lease, both.platform.swap_lease
    both.platform.read_lease = lambda name: ("", "") if name == "groups" else read(name)
    both.platform.swap_lease = lambda name, *rest: name != "groups" and swap(name, *rest)
    both.round(A=2)
    assert both.outside.destroyed == []
    assert has(logged(caplog.records), GroupPause.PAUSES_OUT_OF_REACH)
    with pytest.raises(Unheard):
        both.scaler.runtime.shared_pauses.resume("worker", [])


def test_the_command_names_the_context_that_it_took_from_kubectl(both, tmp_path, monkeypatch):
    kubeconfig = {
        "current-context": "production",
        "contexts": [{"name": "production", "context": {"cluster": "one"}}],
        "clusters": [{"name": "one", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    (path := tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    monkeypatch.setenv("KUBECONFIG", str(path))
    assert "production" in command(both, "resume", "web", machine="laptop").stderr


def test_a_pause_ends_with_its_lease(both):
    command(both, "pause", "web")
    both.round(A=4)
    del both.platform.leases["groups"]
    assert both.round()["web"].result == "done"


def test_a_resume_that_cannot_reach_the_cluster_is_an_error(both):
    command(both, "pause", "web")
    command(both, "resume", "web", machine="laptop", reaches=False, expect=2)
    both.platform.read_lease = refusing(Transient("no host answers"))
    assert "may still be paused" in " ".join(command(both, "resume", "web", expect=2).stderr.split())


def test_pauses_that_cannot_be_understood_stop_the_scaler(both):
    both.platform.leases["groups"] = '{"format": "trimtab-groups/2"}'
    both.outside.values["A"] = 4
    both.scaler.tick()
    assert both.scaler.overview().status.trouble and counts(both) == (3, 3)


@pytest.mark.parametrize("content", ["", '{"format": "trimtab-group-pause/2", "until": 1}'])
def test_a_file_that_cannot_be_understood_holds_until_it_is_resumed(both, content):
    pauses(both).begin("pk", WEB, 1)
    (file,) = both.settings().state_dir.glob("paused-*")
    file.write_text(content)
    both.round(A=4)
    assert counts(both)[0] == 3
    command(both, "resume", "web")
    assert not file.exists()


def test_it_calls_a_drain_off(world):
    w = world(guest("x", "a"), guest("y", "a"), nodes="m_nodes_todrop = ['a']", moves={"parallel": 1})
    w.clock.at(16, lambda: pauses(w).begin("pk", WORKER))
    detail = w.round()["worker"].detail
    assert has(detail, Shrink.NOT_REMOVED, nodes=["a"]) and has(detail, GroupPause.GROUP_PAUSED)
    assert len(w.platform.requests) == 1 and is_untouched(w)


def test_it_holds_a_removal_in_doubt(both):
    both.outside.faults["drop"] = Uncertain("the apply failed")
    both.round(A=2)
    both.outside.faults.clear()
    pauses(both).begin("pk", WORKER)
    both.round(), both.round(300)
    assert both.outside.destroyed == []


def test_it_holds_healing(pool):
    w = with_dead(pool())
    pauses(w).begin("pk", WORKER)
    assert has(w.watch(LONG).detail, GroupPause.GROUP_PAUSED) and is_unchanged(w)
    assert "c" in [node.name for node in w.outside.listed()]
    pauses(w).end("pk", WORKER)
    w.watch(LONG)
    assert w.outside.made


def test_another_group_takes_its_pending_pods(tmp_path, sandbox):
    w = PodWorld(tmp_path, sandbox, [entry("small", 4), entry("large", 16)])
    w.restart()
    pauses(w).begin("small", "nodes/small")
    w.outside.submit("web", 1, 3)
    w.run(180)
    assert (w.outside.orders, w.outside.waiting) == ([("large", 1)], {})


@pytest.mark.parametrize(("paused", "other"), ["ab", "ba"])
def test_it_does_not_keep_another_group_from_shrinking(tmp_path, sandbox, paused, other):
    w = PodWorld(tmp_path, sandbox, [entry("a", **SOON), entry("b", **SOON)]).having(a=[[2]], b=[[2]])
    w.restart()
    pauses(w).begin(paused, f"nodes/{paused}")
    w.run(420)
    assert [name[0] for name in w.outside.destroyed] == [other]
