"""Advice names a flag only where the command takes it."""

from dataclasses import replace

import pytest

from tests.support.clusters import cluster, guests
from tests.support.command import trimtab_in_process
from trimtab.cli import inputs
from trimtab.model.cause import Cause, Remedy
from trimtab.model.kinds.kubernetes import KubernetesWarning

NO_USE = Cause(KubernetesWarning.NO_USE_KNOWN, remedies=[Remedy("balance.mode", "assigned")])


@pytest.mark.parametrize(
    ("command", "advice"), [("status", "pass --mode assigned."), ("check", "set balance.mode: assigned.")]
)
def test_a_command_without_the_flag_names_the_key(command, advice, monkeypatch, tmp_path):
    # As a reader gives it: a saved snapshot would keep the sentence that it was written with.
    observed = replace(cluster("a b c", *guests(a=[20])), warnings=(NO_USE,))
    monkeypatch.setattr(inputs, "parse_snapshot", lambda *_: observed)
    (saved := tmp_path / "cluster.json").write_text("{}")
    ran = trimtab_in_process(command, "--snapshot", saved, "--json")
    assert advice in ran.stdout
    assert advice in ran.stderr
