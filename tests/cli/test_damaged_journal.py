"""Commands that only read go on without a damaged journal, and the others say how to mend it."""

import json
import shlex
import shutil

import pytest

from tests.support.causes import has
from tests.support.command import trimtab_in_process
from tests.support.simulated import cluster_of, served
from tests.support.unattended import LOGIN, crowd
from trimtab.execution.journal import FILE_NAME, JournalFile
from trimtab.model.kinds.run import RunNotice

READING = ("status", "snapshot", "plan", "check", "rules", "best-node", "why 100", "drain a --dry-run")


@pytest.mark.slow
@pytest.mark.parametrize(("sound_bytes", "commands"), [(0, READING), (4096, READING[:1])])
def test_reading_warns_and_changing_is_refused_until_the_advice_is_followed(tmp_path, sound_bytes, commands):
    def trimtab(command, **options):
        return trimtab_in_process(*command.split(), "-c", config, **options)

    JournalFile(tmp_path).prepare()
    journal = tmp_path / FILE_NAME
    content = journal.read_bytes()[:sound_bytes].ljust(journal.stat().st_size, b"x")
    journal.write_bytes(content)
    with served(cluster_of("a b c", *crowd(count=2)), speed=200) as server:
        proxmox = LOGIN | {"hosts": server.hosts, "verify_tls": False}
        (config := tmp_path / "trimtab.yaml").write_text(json.dumps({"proxmox": proxmox, "state_dir": "."}))
        for command in commands:
            assert str(journal) in trimtab(command).stderr, command
        assert has(json.loads(trimtab("snapshot").stdout)["warning_causes"], RunNotice.JOURNAL_SKIPPED)
        refusal = trimtab("drain a --yes", expect=1).stderr
        assert (server.simulator.migrations, journal.read_bytes()) == ([], content)
        shutil.move(*shlex.split(refusal.partition(" mv ")[2]))
        assert str(journal) not in trimtab("drain b --yes").stderr
