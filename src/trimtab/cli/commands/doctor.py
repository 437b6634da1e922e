"""`trimtab doctor`: what stands between a config and a working cluster, and how to mend it."""

import shlex
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from trimtab.app.bundle import bundle_of, require_writable, write_bundle
from trimtab.app.doctor import Doctor
from trimtab.cli import output
from trimtab.cli.options import REACHING, Config, Json, with_setting_flags
from trimtab.cli.views.text import columns, heading, line
from trimtab.config.override import Override
from trimtab.model.cause import Cause, on_platform
from trimtab.model.diagnosis import CheckStatus, Diagnosis, DrainOutlook
from trimtab.model.errors import InputError
from trimtab.model.kinds.doctor import Checkup
from trimtab.model.wording import label_of

COLOURS: Mapping[CheckStatus, str] = {
    "ok": "green",
    "warning": "yellow",
    "unchecked": "yellow",
    "failed": "bold red",
}
TITLES = {None: "This machine", "proxmox": "Proxmox VE", "kubernetes": "Kubernetes"}
MOST_BLOCKERS = 20  # of one node


@with_setting_flags(*REACHING)
def doctor(
    overrides: list[Override],
    config: Config = None,
    bundle: Annotated[
        Path | None,
        typer.Option(
            "--bundle", metavar="FILE", help="Save the API's replies without secrets, for --snapshot."
        ),
    ] = None,
    disguise: Annotated[bool, typer.Option("--disguise", help="Replace the names in the bundle.")] = False,
    as_json: Json = False,
) -> None:
    if disguise and not bundle:
        raise InputError("--disguise needs --bundle")
    if bundle:
        require_writable(bundle)
    run = Doctor(config, overrides, records=bool(bundle))
    diagnosis = run.diagnose()
    if as_json:
        output.show_json(diagnosis)
    else:
        output.show(diagnosis_lines(diagnosis))
    if bundle:
        write_bundle(bundle, bundle_of(run.recording, run.settings, diagnosis, disguised=disguise))
        count = len(run.recording.proxmox) + len(run.recording.kubernetes)
        saved = Cause(Checkup.BUNDLE_SAVED, count=count, path=str(bundle), argument=shlex.quote(str(bundle)))
        output.tell([line(Cause.all(saved, None if disguise else Cause(Checkup.BUNDLE_HAS_NAMES)))])
    if not diagnosis.ok:
        raise typer.Exit(1)


def diagnosis_lines(diagnosis: Diagnosis) -> Iterator[Text]:
    for platform, results in groupby(diagnosis.checks, lambda one: one.platform):
        yield heading(TITLES[platform])
        for one in results:
            yield line("  ", (f"{one.status:9}", COLOURS[one.status]), f"  {one.check:10}  ", one.reason)
            yield from (line("      ", (command, "cyan")) for command in one.commands)
        yield line()
    for outlook in diagnosis.drains:
        if outlook.is_blocked:
            yield heading(f"A drain of {outlook.node} would be blocked")
            yield from _blocker_lines(outlook)
            yield line()
    yield line((diagnosis.verdict, "bold green" if diagnosis.ok else "bold red"))


def _blocker_lines(outlook: DrainOutlook) -> Iterator[Text]:
    yield from (line("  ", on_platform(cause, outlook.platform)) for cause in outlook.causes)
    shown = outlook.blockers[:MOST_BLOCKERS]
    yield from columns([[label_of(one.workload, one.name), one.reason] for one in shown])
    if hidden := len(outlook.blockers) - len(shown):
        yield line((f"  and {hidden:,} more, which --json lists", "dim"))
