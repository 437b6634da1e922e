"""A folder for the real OpenTofu whose machines are `terraform_data`, which needs no provider.

tofu = Workspace(folder, worker=["1", "2"])     # applied; `tofu.settings` is for `scaling.terraform`
tofu.keys("worker"), tofu.variables()           # what exists, and what is listed

Machine KEY of a group is named GROUP-KEY, has the address 192.0.2.KEY and a second resource, its disk.
Making it fails while the file fail-GROUP-KEY exists, and waits while hold-GROUP-KEY does.
"""

import json
import subprocess

from tests.support.programs import program

BOOT = (
    "touch began-NAME; n=0; while [ -e hold-NAME ] && [ $n -lt 1200 ]; do sleep 0.05; n=$((n+1)); done; "
    "[ ! -e fail-NAME ] || { echo quota exceeded; exit 1; }"
)


class Workspace:
    def __init__(self, folder, *, applied=True, **groups):
        self.folder, self.program = folder, program("tofu")
        self.settings = {"directory": str(folder), "program": self.program}
        folder.mkdir(exist_ok=True)
        variables, resources, outputs = {"image": {}, "password": {"sensitive": True}}, {}, {}
        for group in groups:
            variables[group] = {}
            resources |= _resources(group)
            each = f"for each in terraform_data.{group} : each.output"
            lists = {"private_ips": f"${{[{each}.address]}}", "names": f"${{[{each}.name]}}"}
            outputs[group] = {"value": lists}
        self.config = {"variable": variables, "resource": {"terraform_data": resources}, "output": outputs}
        self.save_config()
        self.variables_file = folder / "terraform.tfvars.json"
        self.variables_file.write_text(json.dumps({"image": "v1", "password": "s3cret"} | groups))
        self.run("init")
        if applied:
            self.apply()

    def save_config(self):
        (self.folder / "main.tf.json").write_text(json.dumps(self.config))

    def run(self, *arguments):
        done = subprocess.run([self.program, *arguments], cwd=self.folder, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def apply(self):
        self.run("apply", "-auto-approve", "-input=false")

    def variables(self):
        return json.loads(self.variables_file.read_bytes())

    def set_variables(self, **values):
        self.variables_file.write_text(json.dumps(self.variables() | values))

    def ids(self, resource):
        """By key. An id changes when its instance is made anew."""
        resources = json.loads(self.run("state", "pull"))["resources"]
        instances = [each for found in resources if found["name"] == resource for each in found["instances"]]
        return {each["index_key"]: each["attributes"]["id"] for each in instances}

    def keys(self, resource):
        return sorted(self.ids(resource), key=int)


def _resources(group):
    name = f"{group}-${{each.key}}"
    machine = {
        "for_each": f"${{toset(var.{group})}}",
        "input": {"name": name, "address": "192.0.2.${each.key}"},
        "triggers_replace": "${var.image}",
        "provisioner": [{"local-exec": {"command": BOOT.replace("NAME", name)}}],
    }
    return {group: machine, f"{group}_disk": {"for_each": machine["for_each"]}}
