"""Resizes node groups by editing their lists of keys in terraform.tfvars.json.

The state says which machines exist; the variables only follow it. Only a saved plan that has been judged
is applied. If it would do anything else, it is made again for the resources of the change alone.

A note names the keys of a change until it has succeeded, so that after a failure or a kill the
next change, of whichever group, sets that group's variable back to what exists.
"""

import json
import secrets
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from trimtab.config.scaling import TerraformSettings
from trimtab.model.errors import InputError, PlatformError, Refused, Transient, TrimtabError, Uncertain
from trimtab.model.scaling import NodeGroup
from trimtab.model.wording import suggestion
from trimtab.platforms.escape import printable
from trimtab.platforms.terraform.folders import Folder
from trimtab.platforms.terraform.plans import Document, created_by, in_number_order, judge_plan, machines_in
from trimtab.platforms.terraform.variable_files import AUTOMATIC, names_set_in

VARIABLES = "terraform.tfvars.json"
NOTE, NOTE_FORMAT = ".trimtab-unfinished.json", "trimtab-terraform/1"
DRAFTS = ".trimtab-plan-"
READ_SECONDS = 120
MAX_MESSAGE = 1000

Keys = dict[str, list[str]]  # by group


@dataclass(frozen=True, slots=True)
class _View:
    state: Document
    variables: dict[str, Any]
    overridden: Mapping[str, str]  # by variable: a file that Terraform reads after ours

    def keys(self, group: str) -> list[str]:
        return [machine.id for machine in self.pool(group).machines]

    def pool(self, group: str) -> NodeGroup:
        if file := self.overridden.get(group):
            raise Refused(
                f"{printable(file)} sets {group}, which overrides trimtab's keys in {VARIABLES}. "
                f"Move that list to {VARIABLES}"
            )
        if not isinstance(listed := self.variables.get(group), list):
            hint = "" if group in self.variables else suggestion(group, self.variables)
            raise Refused(f"{VARIABLES} has no list of keys named '{group}'{hint}")
        if listed and not self.state:
            raise Refused(f"{VARIABLES} lists nodes of {group}, but there is no state; apply it once by hand")
        try:
            machines = machines_in(self.state, group)
        except (KeyError, TypeError, AttributeError):
            raise Refused("Terraform's state is not in a form that trimtab knows") from None
        return NodeGroup(machines, len(machines))


class Terraform:
    """Resizes node groups by changing variables and applying them."""

    def __init__(self, settings: TerraformSettings, folder: Folder) -> None:
        self._seconds = settings.timeout
        self._may_update = settings.may_update
        self._folder = folder
        self._changing = threading.Lock()
        self._reading = threading.Lock()  # the state is not read while an apply of ours rewrites it
        self._applying: tuple[_View, str, int] | None = None  # as it was before; the group; its target
        self._warnings: dict[str, str] = {}  # by group: what its last change left out

    def pool(self, group: str) -> NodeGroup:
        with self._reading:
            view, changing, target = self._applying or (self._view(), None, 0)
        pool = replace(view.pool(group), warning=self._warnings.get(group, ""))
        return replace(pool, target=target, busy=True) if group == changing else pool

    def grow(self, group: str, count: int, size: Mapping[str, float] | None = None) -> None:
        with self._turn():
            view = self._view()
            keys = view.keys(group)
            highest = max((int(key) for key in keys if key.isdecimal()), default=0)
            if added := [str(highest + 1 + n) for n in range(count - len(keys))]:
                self._change(view, group, added, [], apply=True)

    def check_drop(self, group: str, machines: Collection[str]) -> None:
        self._drop(group, machines, apply=False)

    def drop(self, group: str, machines: Collection[str]) -> None:
        self._drop(group, machines, apply=True)

    def _drop(self, group: str, machines: Collection[str], *, apply: bool) -> None:
        with self._turn():
            view = self._view()
            dropped = [key for key in view.keys(group) if key in machines]
            if dropped or set(machines) & set(self._unfinished().get(group, ())):
                self._change(view, group, [], dropped, apply=apply)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._changing.acquire(timeout=2 * self._seconds):
            raise Transient("Terraform is still busy with another change")
        try:
            yield
        finally:
            self._changing.release()

    def _change(self, view: _View, group: str, added: list[str], dropped: list[str], *, apply: bool) -> None:
        unfinished = {name: keys for name, keys in self._unfinished().items() if name in view.variables}
        wanted = {name: view.keys(name) for name in unfinished}
        before = wanted | {group: view.keys(group)}
        wanted[group] = sorted({*view.keys(group), *added} - {*dropped}, key=in_number_order)
        draft = DRAFTS + secrets.token_hex(8)  # no other process can swap the plan that was judged
        judge = partial(
            judge_plan,
            group=group,
            added=added,
            dropped=dropped,
            unfinished=unfinished,
            may_update=self._may_update,
        )
        try:
            with _known_form():
                whole = judge(self._plan(draft, wanted))
                if whole.created:  # what the old keys would create too was waiting already
                    whole.accept(whole.created.keys() - created_by(self._plan(f"{draft}-before", before)))
                if whole.side_effects and whole.needed:
                    part = judge(self._plan(draft, wanted, whole.needed))
                    part.accept(whole.needed)
                    if added:  # a new machine cannot do without what it depends on, such as its network
                        part.accept([one for one, is_machine in part.created.items() if not is_machine])
                    if effects := part.side_effects:
                        raise Refused(
                            f"Nothing was applied, as Terraform's plan for {group} would also {effects}"
                        )
                    whole.accept(part.needed)
            if apply:
                rest = f"Changes of {group} leave out the rest of Terraform's plan, which would "
                self._warnings[group] = whole.side_effects and rest + whole.side_effects
                unfinished[group] = sorted({*unfinished.get(group, ()), *added, *dropped})
                self._write(NOTE, {"format": NOTE_FORMAT, "groups": unfinished})
                with self._shown_as_busy(view, group, len(wanted[group])):
                    self._apply(draft if whole.needed or not whole.side_effects else None, wanted)
        finally:
            with suppress(TrimtabError):
                self._folder.remove(draft)

    def _plan(self, draft: str, wanted: Keys, targets: Collection[str] = ()) -> Document:
        self._write(f"{draft}.tfvars.json", wanted)
        arguments = ["-input=false", "-no-color", f"-var-file={draft}.tfvars.json", f"-out={draft}.tfplan"]
        self._run(["plan", *arguments, *(f"-target={one}" for one in targets)], self._seconds)
        return _document(self._run(["show", "-json", f"{draft}.tfplan"], READ_SECONDS), "plan")

    def _apply(self, draft: str | None, wanted: Keys) -> None:
        """Without a draft, an earlier apply has done all that the change needs."""
        self._set_variables(wanted)  # first, as it refuses a plan that disagrees with them
        try:
            if draft:
                self._run(["apply", "-input=false", "-no-color", f"{draft}.tfplan"], self._seconds)
        except _Failed:
            with suppress(TrimtabError):  # otherwise the note sees to it
                view = self._view()
                self._set_variables({name: view.keys(name) for name in wanted})
            raise
        self._folder.remove(NOTE)
        self._folder.remove(DRAFTS)  # those of killed processes are stale now

    @contextmanager
    def _shown_as_busy(self, view: _View, group: str, target: int) -> Iterator[None]:
        with self._reading:
            self._applying = view, group, target
        try:
            yield
        finally:
            self._applying = None

    def _view(self) -> _View:
        pulled = self._run(["state", "pull"], READ_SECONDS)
        state = _document(pulled, "state") if pulled.strip() else {}
        files = (name for name in sorted(self._folder.names()) if name.endswith(AUTOMATIC))
        overridden = {
            name: file for file in files for name in names_set_in(file, self._folder.read(file) or b"")
        }
        return _View(state if state.get("lineage") else {}, self._variables(), overridden)

    def _variables(self) -> dict[str, Any]:
        if (variables := self._read(VARIABLES)) is None:
            raise InputError(f"scaling.terraform.directory: has no {VARIABLES}")
        return variables

    def _set_variables(self, keys: Keys) -> None:
        self._write(VARIABLES, self._variables() | keys)

    def _unfinished(self) -> Keys:
        if (note := self._read(NOTE)) is None:
            return {}
        if note.get("format") != NOTE_FORMAT:
            raise InputError(f"{NOTE}: is not of the format {NOTE_FORMAT}; upgrade trimtab")
        return dict(note["groups"])

    def _read(self, name: str) -> dict[str, Any] | None:
        if (content := self._folder.read(name)) is None:
            return None
        with suppress(ValueError, RecursionError):
            if isinstance(data := json.loads(content), dict):
                return data
        raise InputError(f"{name}: should hold one JSON object")

    def _write(self, name: str, data: Mapping[str, Any]) -> None:
        self._folder.write(name, f"{json.dumps(data, indent=2)}\n".encode())

    def _run(self, arguments: list[str], seconds: float) -> bytes:
        applying = arguments[0] == "apply"
        try:
            done = self._folder.run(arguments, seconds)
        except Uncertain as error:
            raise (error if applying else Transient(str(error))) from None
        if done.returncode == 0:
            return done.stdout
        said = (done.stderr or done.stdout).decode(errors="replace")
        cause = printable(said[max(said.find("Error:"), 0) :], MAX_MESSAGE)  # warnings come first
        locked = "Error acquiring the state lock" in said
        kind: type[PlatformError] = Transient if locked else _Failed if applying else Refused
        raise kind(f"Terraform's {arguments[0]} failed: {cause}")


class _Failed(Uncertain):
    """An apply has ended with an error, and may have done part of its work."""


@contextmanager
def _known_form() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError):
        raise Refused("Terraform's plan is not in a form that trimtab knows") from None


def _document(content: bytes, what: str) -> Document:
    with suppress(ValueError, RecursionError):
        if isinstance(data := json.loads(content), dict):
            return data
    raise Transient(f"Terraform did not print its {what} as JSON")
