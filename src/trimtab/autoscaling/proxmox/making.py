"""Makes one VM: a host, the clone, its settings, the start. It goes on from wherever its record stands."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from trimtab.autoscaling.errors import ResizeError
from trimtab.autoscaling.make_room import make_room, release_room
from trimtab.autoscaling.proxmox.steps import ATTEMPTS, WorkerSteps
from trimtab.config.workers import WorkerSettings
from trimtab.execution.errors import reason_of
from trimtab.model.cause import Cause
from trimtab.model.errors import Refused, Transient, TrimtabError, Uncertain
from trimtab.model.kinds.workers import CloneBar, TemplateFault, WorkerKept, WorkerStep, WorkerTrouble
from trimtab.planning.new_guest.reservations import NewGuest
from trimtab.planning.new_guest.spread import group_tag
from trimtab.platforms.proxmox.guest_config import parse_config
from trimtab.platforms.proxmox.workers.errors import WorkerRefused
from trimtab.platforms.proxmox.workers.templates import CloneOptions, Template, TemplateSurvey, size_of
from trimtab.platforms.proxmox.workers.vms import Sighting, settings_for

MOST_CLONES = 5  # each but the last lost its VMID or its request
CANCEL_SECONDS = FIGURES_SECONDS = 60


@dataclass
class Making(WorkerSteps):
    """A VM on its way. Whatever ends it early leaves nothing, or a VM that its record accounts for."""

    size: Mapping[str, float]  # the policy's. What it leaves out stays as in the template

    def finish(self) -> None:
        seen = self._cloned()
        config = parse_config(seen.config, {}, {}, is_vm=True, live=False)
        if self.record.step != "start" or not self.vms.is_running(seen):
            self._await_figures()
            # A drain or a new guest may have taken the host while the disks were copied.
            elsewhere = Cause(CloneBar.CLONED_ELSEWHERE, vm=self.record.vm, node=seen.node)
            self._make_room(size_of(config), only=[seen.node], why=elsewhere)
        with self.locked():
            try:
                seen = self._configure_and_start()
            except Refused as error:
                self.journal(step="failed")
                cause = Cause(WorkerTrouble.WORKER_NOT_STARTED, reason_of(error), vm=self.record.vm)
                raise WorkerRefused(cause) from None
            self.journal(step="running")
        self.context.notice(Cause(WorkerStep.WORKER_STARTED, vm=self.record.vm, node=seen.node))

    @property
    def _group(self) -> WorkerSettings:
        return self.roster.settings_of(self.record.group)

    @property
    def _tags(self) -> tuple[str, ...]:
        return (*self._group.tags, group_tag(self.record.group))

    def _cloned(self) -> Sighting:
        for attempt in range(MOST_CLONES + 1):
            failure = self._await_clone()
            seen = self.look() if failure else self._told_apart()
            if seen.identity == "ours" and seen.lock != "clone":
                return self._whole(seen)
            lost_vmid = bool(seen.row) and (seen.identity == "gone" or "exists" in failure)
            if self.record.uuid or (seen.row and not lost_vmid):
                raise self._given_up(seen)
            if failure and not seen.row and "exists" not in failure:
                self.forget()
                raise WorkerRefused(self._failed(failure))
            if attempt < MOST_CLONES:
                # The same VMID again, as a request that is still on its way must not make a second VM.
                self._order(vmid="" if lost_vmid else self.record.vmid)
        self.forget()
        raise WorkerRefused(Cause(WorkerTrouble.NO_FREE_VMID, vm=self.record.name))

    def _failed(self, why: str) -> Cause:
        return Cause(WorkerTrouble.CLONE_FAILED, why, template=self.record.template, vm=self.record.vm)

    def _await_clone(self) -> str:
        """Why it failed, if that is known."""
        if self.record.step != "clone":
            return ""
        record, timeout, failure = self.record, self.roster.settings.timeout, ""
        for task in (tasks := self.tasks_of_the_clone()):
            outcome = self.outcome(task, record.at + timeout - self.roster.client.cluster_time())
            if outcome is None:
                if len(tasks) == 1:
                    self.vms.cancel(task)
                    if self.outcome(task, CANCEL_SECONDS) and not self.look().row:
                        self.forget()
                raise ResizeError(
                    Cause(
                        WorkerTrouble.CLONE_TIMED_OUT,
                        template=record.template,
                        vm=record.vm,
                        seconds=timeout,
                        node=record.source,
                    )
                )
            failure = outcome if len(tasks) == 1 else ""
        return failure

    def _told_apart(self) -> Sighting:
        """A bare VM that no task of ours is making may be a person's clone, which then shows itself."""
        for _ in self.context.poll(self.roster.settings.timeout, shortest=1):
            if (seen := self.look()).identity != "bare":
                return seen
            if not self.context.retry(partial(self.vms.is_cloning, seen.node)):
                break
        self.go_on()
        return self.look()

    def _await_figures(self) -> None:
        """Until the cluster's list has any for the new VM, the load of its host is not known."""
        for _ in self.context.poll(FIGURES_SECONDS, shortest=2):
            if self.context.retry(self.vms.listed).get(self.record.vmid, {}).get("status") != "unknown":
                return

    def _given_up(self, seen: Sighting) -> WorkerRefused:
        record = self.record
        if seen.identity in ("gone", "disowned"):
            self.forget()
            return WorkerRefused(Cause(WorkerKept.WORKER_NOT_OURS, vm=record.vm))
        self.journal(step="failed")
        return WorkerRefused(
            Cause(WorkerTrouble.CLONE_LOCK_LEFT, vm=record.vm, vmid=record.vmid, node=seen.node)
        )

    def _whole(self, seen: Sighting) -> Sighting:
        """A person may have unlocked one whose task had died."""
        if missing := [key for key in self.record.disks if key not in seen.config]:
            self.journal(step="failed")
            raise WorkerRefused(Cause(WorkerTrouble.CLONE_INCOMPLETE, vm=self.record.vm, keys=missing))
        if not self.record.uuid:
            self.journal(step="configure", task="", uuid=seen.uuid, generation=seen.generation)
        return seen

    def _order(self, vmid: str) -> None:
        is_in_doubt = bool(vmid)  # an earlier request may yet be carried out
        try:
            template, host = self._place()
            with self.locked():
                claimed = self.roster.records.claimed_vmids()
                if not (vmid := vmid or self.vms.free_vmid(self._group.first_vmid, claimed) or ""):
                    raise WorkerRefused(Cause(WorkerTrouble.NO_FREE_VMID, vm=self.record.name))
                disks = tuple(one.key for one in template.disks)
                self.journal(
                    step="clone",
                    vmid=vmid,
                    template=template.vmid,
                    source=template.node,
                    disks=disks,
                    task="",
                )
                self.context.notice(
                    Cause(WorkerStep.CLONING_WORKER, node=host, template=template.vmid, vm=self.record.vm)
                )
                try:
                    task = self.vms.clone(self.record, template, host)
                except Uncertain:
                    return
                except Refused as error:
                    # An error may come after the task has begun, and the VMID may just have been taken.
                    if self.look().row or self.tasks_of_the_clone():
                        return
                    raise WorkerRefused(self._failed(str(error))) from None
                is_in_doubt = True
                self.journal(task=task)
        except TrimtabError as error:
            if not is_in_doubt and (self.record.step == "place" or isinstance(error, WorkerRefused)):
                self.forget()
            raise

    def _place(self) -> tuple[Template, str]:
        """A host that has just woken may show what could not be read while it slept."""
        offer = self._offer()
        for _ in range(ATTEMPTS):
            if offer.by_host:
                size = offer.templates[0].size
                host = self._make_room(size)
                template = (offer := self._offer()).by_host.get(host)
                if template and {**template.size, **self.size} != {**size, **self.size}:
                    why = Cause(CloneBar.CLONED_ELSEWHERE, vm=self.record.vm, node=host)
                    self._make_room(template.size, only=[host], why=why)
                if template:
                    return template, host
            elif offer.asleep:  # only a template's own host takes the request
                self._make_room(None, only=list(offer.asleep), why=next(iter(offer.asleep.values())))
                offer = self._offer()
            else:
                break
            release_room(self.stack, self.record.name)
        why = Cause.all(*offer.faults, *dict.fromkeys(offer.barred.values()), *offer.asleep.values(), most=3)
        raise WorkerRefused(Cause(TemplateFault.NO_HOST_FOR_CLONES, why, group=self.record.group))

    def _offer(self) -> CloneOptions:
        return self.context.retry(lambda: TemplateSurvey(self.roster.client, self._group).offer())

    def _make_room(
        self, size: Mapping[str, float] | None, only: list[str] | None = None, why: Cause | None = None
    ) -> str:
        """Without a size it only wakes a host."""
        wanted = {key: self.size[key] for key in ("cpu", "memory") if key in self.size}
        guest = NewGuest(
            name=self.record.name,
            size={} if size is None else {**self._counted(size), **wanted},
            tags=self._tags,
            pool=self.record.pool,
            group=self.record.group,
        )

        def barred() -> Mapping[str, Cause]:
            if not (only and why):
                return self._offer().barred
            return {host: why for host in self.context.retry(self.vms.hosts) if host not in only}

        with self.in_turn():
            return make_room(self.stack, guest, barred=barred)

    def _counted(self, size: Mapping[str, float]) -> Mapping[str, float]:
        """Hosts have a limit for a mapped device only while some guest holds one."""
        if size.keys() <= {"cpu", "memory"}:
            return size
        hosts = self.context.retry(self.stack.outer.observe_alone).nodes
        return {name: one for name, one in size.items() if any(name in host.capacity for host in hosts)}

    def _configure_and_start(self) -> Sighting:
        for _ in range(2 * ATTEMPTS):
            if (seen := self.look()).identity != "ours":
                raise WorkerRefused(Cause(WorkerKept.WORKER_NOT_OURS, vm=self.record.vm))
            if seen.lock:
                raise ResizeError(Cause(WorkerKept.WORKER_LOCKED, vm=self.record.vm, lock=seen.lock))
            try:
                if self.record.step == "configure":
                    values = settings_for(self._group, self.size, self._tags, seen.config)
                    if self.run("qmconfig", seen, partial(self.vms.configure, values=values)):
                        self.journal(step="start")
                elif self.vms.is_running(seen) or self.run("qmstart", seen, self.vms.start):
                    return seen
            except Refused:
                if ((now := self.look()).node, now.config) == (seen.node, seen.config):
                    raise
        raise Transient(f"no request to start {self.record.name} was answered")
