"""On the real OpenTofu. The scripts for a pod run here too, in a local shell."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.platforms.kubernetes.bed import wait_until
from tests.support.opentofu import Workspace
from trimtab.config.scaling import TerraformSettings
from trimtab.model.errors import InputError, Refused, Transient, Uncertain
from trimtab.model.scaling import Member, NodeGroup
from trimtab.platforms.terraform.folders import LocalFolder, PodFolder
from trimtab.platforms.terraform.orchestrator import Terraform

pytestmark = pytest.mark.scaling

GROW = """
import sys
from trimtab.config.scaling import TerraformSettings
from trimtab.platforms.terraform.folders import LocalFolder
from trimtab.platforms.terraform.orchestrator import Terraform
settings = TerraformSettings.model_validate_json(sys.argv[1])
Terraform(settings, LocalFolder(settings)).grow("worker", 4)
"""


class LocalShell:
    def run(self, command, seconds, stdin=b""):
        return subprocess.run(command, input=stdin, capture_output=True, timeout=seconds)


@pytest.fixture
def tofu(tmp_path):
    return Workspace(tmp_path / "it's a $folder", worker=["1", "2", "10"], gpu=["1", "2"])


@pytest.fixture
def terraform(tofu, build):
    return build(terraform=tofu.settings).orchestrators["terraform"]


def leftovers(tofu):
    return list(tofu.folder.glob("*trimtab*"))


@pytest.mark.parametrize("in_shell", [False, True])
def test_growing_and_dropping_one_named_node(tofu, terraform, in_shell):
    if in_shell:
        settings = TerraformSettings(**tofu.settings)
        terraform = Terraform(settings, PodFolder(settings, LocalShell()))
    tofu.variables_file.chmod(0o640)
    before = tofu.ids("worker")
    terraform.grow("worker", 4)
    pool = terraform.pool("worker")
    assert ([each.id for each in pool.machines], pool.target) == (["1", "2", "10", "11"], 4)
    assert [one.id for one in pool.machines_like(Member("some-host", "192.0.2.2"))] == ["2"]
    assert [one.id for one in pool.machines_like(Member("worker-10"))] == ["10"]
    terraform.drop("worker", ["2"])
    terraform.drop("worker", ["2"])
    terraform.grow("worker", 1)
    assert tofu.keys("worker") == tofu.keys("worker_disk") == ["1", "10", "11"]
    assert all(tofu.ids("worker")[key] == before[key] for key in ("1", "10"))
    expected = {"image": "v1", "password": "s3cret", "worker": ["1", "10", "11"], "gpu": ["1", "2"]}
    assert tofu.variables() == expected
    assert tofu.variables_file.stat().st_mode & 0o777 == 0o640
    assert leftovers(tofu) == []


def test_from_nothing_and_back(tmp_path, build):
    tofu = Workspace(tmp_path, applied=False, worker=[])
    terraform = build(terraform=tofu.settings).orchestrators["terraform"]
    terraform.grow("worker", 1)
    assert tofu.keys("worker") == ["1"]
    terraform.drop("worker", ["1"])
    assert terraform.pool("worker") == NodeGroup((), 0)


def test_the_count_is_that_of_the_state_and_unknown_is_not_zero(tofu, terraform):
    tofu.set_variables(worker=["1"])
    assert terraform.pool("worker").target == 3
    with pytest.raises(Refused, match="did you mean 'worker'"):
        terraform.pool("wroker")
    (tofu.folder / "terraform.tfstate").write_text("{broken")
    with pytest.raises(Refused, match="state failed"):
        terraform.pool("worker")
    (tofu.folder / "terraform.tfstate").unlink()
    with pytest.raises(Refused, match="there is no state"):
        terraform.grow("worker", 2)


@pytest.mark.parametrize(
    ("edit", "harm"),
    [
        ({"image": "v2"}, r'replace terraform_data.gpu\["1"\]'),
        ({"gpu": ["1"]}, r'destroy terraform_data.gpu\["2"\] and destroy terraform_data.gpu_disk\["2"\]'),
    ],
)
def test_what_else_a_plan_would_harm_is_left_as_it_is_with_a_warning(tofu, terraform, edit, harm):
    tofu.config["resource"]["terraform_data"]["worker_disk"]["input"] = (
        "${terraform_data.worker[each.key].id}"
    )
    tofu.save_config()
    tofu.apply()
    tofu.set_variables(**edit)
    workers, gpus = tofu.ids("worker"), tofu.ids("gpu")
    terraform.grow("worker", 4)
    terraform.drop("worker", ["2"])
    assert tofu.keys("worker") == tofu.keys("worker_disk") == ["1", "10", "11"]
    assert (tofu.ids("gpu"), tofu.ids("worker")["1"]) == (gpus, workers["1"])
    pool = terraform.pool("worker")
    assert re.search(harm, pool.warning) and [one.id for one in pool.machines_like(Member("worker-11"))] == [
        "11"
    ]
    assert edit.items() <= tofu.variables().items() and leftovers(tofu) == []


def resource_names(tofu):
    return {one["name"] for one in json.loads(tofu.run("state", "pull"))["resources"]}


def test_what_was_waiting_to_be_created_or_imported_is_left_out(tofu, terraform):
    resources = tofu.config["resource"]["terraform_data"]
    resources["record"] = {"for_each": '${toset([for key in concat(var.worker, ["www"]) : "dns-${key}"])}'}
    resources["slot"] = {"count": "${length(var.worker)}", "input": "${var.image}"}
    tofu.save_config()
    tofu.apply()
    resources |= {"database": {}, "adopted": {}}
    tofu.config["import"] = [{"to": "terraform_data.adopted", "id": "one"}]
    tofu.save_config()
    tofu.set_variables(gpu=["1", "2", "11"])
    terraform.grow("worker", 4)
    assert (tofu.keys("gpu"), resource_names(tofu) & {"database", "adopted"}) == (["1", "2"], set())
    assert tofu.keys("worker") == tofu.keys("worker_disk") == ["1", "2", "10", "11"]
    assert "dns-11" in tofu.ids("record") and len(tofu.ids("slot")) == 4
    assert "create terraform_data.database" in terraform.pool("worker").warning
    terraform.drop("gpu", ["2"])
    assert (tofu.keys("gpu"), resource_names(tofu) & {"database", "adopted"}) == (["1"], set())


def test_a_new_machine_gets_what_it_depends_on_unless_that_is_another_machine(tofu, terraform):
    resources = tofu.config["resource"]["terraform_data"]
    resources |= {"network": {}, "database": {}}
    resources["worker"]["depends_on"] = ["terraform_data.network", "terraform_data.gpu"]
    tofu.save_config()
    tofu.set_variables(gpu=["1", "2", "3"])
    with pytest.raises(Refused, match=r'also create terraform_data.gpu\["3"\]'):
        terraform.grow("worker", 4)
    tofu.set_variables(gpu=["1", "2"])
    terraform.grow("worker", 4)
    assert resource_names(tofu) & {"network", "database"} == {"network"}
    assert "network" not in terraform.pool("worker").warning


def test_an_unfinished_change_is_finished_beside_what_was_waiting(tofu, terraform):
    resources = tofu.config["resource"]["terraform_data"]
    resources["worker_disk"]["depends_on"] = ["terraform_data.worker"]
    resources["database"] = {}
    tofu.save_config()
    (tofu.folder / "fail-worker-11").touch()
    with pytest.raises(Uncertain):
        terraform.grow("worker", 4)
    tofu.run("untaint", 'terraform_data.worker["11"]')
    terraform.grow("gpu", 3)
    assert ("11" in tofu.keys("worker_disk"), "database" in resource_names(tofu)) == (True, False)
    note = {"format": "trimtab-terraform/1", "groups": {"worker": ["12"]}}  # killed just after its drop
    (tofu.folder / ".trimtab-unfinished.json").write_text(json.dumps(note))
    terraform.drop("worker", ["12"])
    assert (leftovers(tofu), "database" in resource_names(tofu)) == ([], False)


def test_a_change_that_cannot_be_made_without_harm_is_refused(tofu, terraform):
    resources = tofu.config["resource"]["terraform_data"]
    resources["worker"]["depends_on"] = ["terraform_data.gpu"]
    tofu.save_config()
    tofu.set_variables(image="v2")
    before = tofu.variables_file.read_bytes(), tofu.run("state", "pull")
    with pytest.raises(Refused, match=r'replace terraform_data.gpu\["1"\]'):
        terraform.grow("worker", 4)
    assert (tofu.variables_file.read_bytes(), tofu.run("state", "pull")) == before
    assert leftovers(tofu) == []


class ProxmoxFolder(LocalFolder):
    """Shows `input` as a resource's own arguments, where bpg/proxmox has `node_name`."""

    def run(self, arguments, seconds):
        done = super().run(arguments, seconds)
        if arguments[0] == "show":
            plan = json.loads(done.stdout)
            for change in (one["change"] for one in plan["resource_changes"]):
                for side in filter(None, (change["before"], change["after"])):
                    side |= side.pop("input", None) or {}
            done.stdout = json.dumps(plan).encode()
        return done


@pytest.mark.parametrize("migrate", [True, False])
def test_a_worker_that_was_migrated_is_neither_moved_back_nor_replaced(tofu, migrate):
    """The provider would migrate it back with `migrate = true`, and otherwise replace it."""

    def configure(host):
        worker = tofu.config["resource"]["terraform_data"]["worker"]
        worker["input"]["node_name"] = where = f'${{each.key == "1" ? "{host}" : "pve1"}}'
        worker["triggers_replace"] = "${var.image}" if migrate else where
        tofu.save_config()

    def first():
        (workers,) = (
            one for one in json.loads(tofu.run("state", "pull"))["resources"] if one["name"] == "worker"
        )
        return workers["instances"][0]["attributes"]

    configure("pve2"), tofu.apply(), configure("pve1")
    settings, before = TerraformSettings(**tofu.settings, may_update="*"), first()
    terraform = Terraform(settings, ProxmoxFolder(settings))
    terraform.grow("worker", 4)
    assert (tofu.keys("worker"), first()) == (["1", "2", "10", "11"], before)
    assert "ignore_changes = [node_name]" in terraform.pool("worker").warning
    tofu.config["resource"]["terraform_data"]["gpu"]["depends_on"] = ["terraform_data.worker"]
    tofu.save_config()
    with pytest.raises(Refused, match=r"ignore_changes = \[node_name\]"):
        terraform.grow("gpu", 3)


@pytest.mark.parametrize(
    ("name", "text", "in_shell"),
    [("my.auto.tfvars", 'worker = ["1"]', False), ("my own.auto.tfvars.json", '{"worker": ["1"]}', True)],
)
def test_a_file_that_would_override_a_groups_keys_is_refused_at_once(tofu, name, text, in_shell):
    settings = TerraformSettings(**tofu.settings)
    terraform = Terraform(settings, PodFolder(settings, LocalShell()) if in_shell else LocalFolder(settings))
    (tofu.folder / name).write_text(text)
    with pytest.raises(Refused, match=f"{name} sets worker"):
        terraform.pool("worker")
    assert terraform.pool("gpu").target == 2


def test_a_drop_is_checked_before_anything_is_drained(tofu, terraform):
    terraform.check_drop("worker", ["2"])
    assert tofu.keys("worker") == tofu.variables()["worker"] == ["1", "2", "10"]
    worker = tofu.config["resource"]["terraform_data"]["worker"]
    worker["lifecycle"] = {"prevent_destroy": True}
    tofu.save_config()
    with pytest.raises(Refused, match="prevent_destroy"):
        terraform.check_drop("worker", ["2"])
    worker |= {"lifecycle": {}, "for_each": '${toset(["1", "2", "10"])}'}
    tofu.save_config()
    with pytest.raises(Refused, match=r'would not delete worker\["2"\]'):
        terraform.check_drop("worker", ["2"])


def test_a_failed_apply_is_reported_and_its_machine_holds_up_neither_growth_nor_its_drop(tofu, terraform):
    (tofu.folder / "fail-worker-11").touch()
    with pytest.raises(Uncertain, match=r"apply failed: .*quota exceeded"):
        terraform.grow("worker", 4)
    assert [each.id for each in terraform.pool("worker").machines if each.broken] == ["11"]
    terraform.grow("worker", 5)
    assert "a failed apply left it tainted" in terraform.pool("worker").warning
    terraform.drop("worker", ["11"])
    assert tofu.keys("worker_disk") == tofu.variables()["worker"] == ["1", "2", "10", "12"]
    assert not terraform.pool("worker").warning
    assert leftovers(tofu) == []


def test_parts_of_a_machine_that_was_never_made_are_cleared_away(tofu, terraform):
    resources = tofu.config["resource"]["terraform_data"]
    resources["worker_disk"]["provisioner"] = [{"local-exec": {"command": "exit 1"}}]
    resources["worker"]["depends_on"] = ["terraform_data.worker_disk"]
    tofu.save_config()
    with pytest.raises(Uncertain):
        terraform.grow("worker", 4)
    assert "11" in tofu.keys("worker_disk") and tofu.variables()["worker"] == ["1", "2", "10"]
    terraform.drop("gpu", ["1"])
    assert (tofu.keys("worker_disk"), tofu.keys("gpu")) == (["1", "2", "10"], ["2"])


def test_counts_can_be_read_during_an_apply(tofu, terraform):
    (hold := tofu.folder / "hold-worker-11").touch()
    with ThreadPoolExecutor() as threads:
        growing = threads.submit(terraform.grow, "worker", 4)
        wait_until((tofu.folder / "began-worker-11").exists)
        worker, gpu = terraform.pool("worker"), terraform.pool("gpu")
        hold.unlink()
        growing.result()
    assert (len(worker.machines), worker.target, worker.busy, gpu.target, gpu.busy) == (3, 4, True, 2, False)
    assert not terraform.pool("worker").busy


def test_an_apply_outlives_a_killed_trimtab_and_is_not_repeated(tofu, terraform):
    (hold := tofu.folder / "hold-worker-11").touch()
    with subprocess.Popen([sys.executable, "-c", GROW, json.dumps(tofu.settings)]) as process:
        wait_until((tofu.folder / "began-worker-11").exists)
        process.kill()
    with pytest.raises(Transient, match="state lock"):
        terraform.grow("gpu", 3)
    hold.unlink()
    wait_until(lambda: not (tofu.folder / ".terraform.tfstate.lock.info").exists())
    terraform.grow("worker", 4)
    terraform.grow("gpu", 3)
    assert tofu.keys("worker") == tofu.variables()["worker"] == ["1", "2", "10", "11"]
    assert not any(each.broken for each in terraform.pool("worker").machines)
    assert leftovers(tofu) == []


def test_a_drop_killed_before_its_apply_is_not_finished_by_another_change(tofu, terraform, monkeypatch):
    run = subprocess.Popen
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(
            subprocess, "Popen", lambda words, **more: sys.exit() if "apply" in words else run(words, **more)
        )
        terraform.drop("worker", ["2"])
    assert tofu.variables()["worker"] == ["1", "10"]
    terraform.grow("gpu", 3)
    assert tofu.keys("worker") == tofu.variables()["worker"] == ["1", "2", "10"]


def test_an_apply_that_takes_too_long_is_interrupted(tofu, terraform, monkeypatch):
    wait = subprocess.Popen.wait

    def impatient(process, timeout=None):
        if "apply" in process.args and timeout == 1800:
            wait_until((tofu.folder / "began-worker-11").exists)
            timeout = 0
        return wait(process, timeout)

    (tofu.folder / "hold-worker-11").touch()
    with monkeypatch.context() as patch, pytest.raises(Uncertain, match="apply` was stopped after 30 min"):
        patch.setattr(subprocess.Popen, "wait", impatient)
        terraform.grow("worker", 4)
    terraform.drop("worker", ["11"])
    assert tofu.keys("worker_disk") == ["1", "2", "10"]


def test_an_output_in_another_order_names_no_machine(tofu, terraform):
    backwards = "${reverse([for each in terraform_data.worker : each.output.address])}"
    tofu.config["output"]["worker"]["value"] = {"private_ips": backwards}
    tofu.save_config()
    tofu.apply()
    assert terraform.pool("worker").machines_like(Member("some-host", "192.0.2.1")) == []


def test_bad_settings_and_files_are_named(tofu, terraform, build, tmp_path):
    for key in ("program", "directory"):
        wrong = build(terraform=tofu.settings | {key: str(tmp_path / "absent")}).orchestrators["terraform"]
        with pytest.raises(InputError, match="absent: No such file"):
            wrong.pool("worker")
    tofu.variables_file.write_text("{")
    with pytest.raises((InputError, Refused), match=r"terraform\.tfvars\.json"):
        terraform.pool("worker")


def test_a_pending_edit_of_running_machines_is_applied_only_if_that_is_allowed(tofu, terraform, build):
    tofu.config["resource"]["terraform_data"]["worker"]["input"]["memory"] = "${var.password}"
    tofu.save_config()
    others = build(terraform=tofu.settings | {"may_update": "terraform_data.gpu*"}).orchestrators["terraform"]
    others.grow("worker", 4)
    assert re.search(
        r'update terraform_data.worker\["1"\] \(input\).*may_update', others.pool("worker").warning
    )
    assert "s3cret" not in others.pool("worker").warning
    assert tofu.run("state", "pull").count(b'"memory":"s3cret"') == 2  # the new one's input and output
    allowed = build(terraform=tofu.settings | {"may_update": "terraform_data.worker"})
    allowed.orchestrators["terraform"].grow("worker", 5)
    assert tofu.run("state", "pull").count(b'"memory":"s3cret"') == 10
