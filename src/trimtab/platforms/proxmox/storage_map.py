"""Local storages that stand in for each other on different nodes, as moves.storage_map says."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from trimtab.model.cause import Cause
from trimtab.model.kinds.proxmox import ProxmoxWarning
from trimtab.model.wording import closest
from trimtab.platforms.proxmox.reading import Storages


class StorageMap:
    """An entry holds both ways, and entries that share a storage act as one."""

    def __init__(self, entries: Mapping[str, Sequence[str]], storages: Storages) -> None:
        self._storages = storages
        self._patterns = [pattern for key, others in entries.items() for pattern in (key, *others)]
        self._local = sorted({n for there in storages.values() for n, one in there.items() if not one.shared})
        self._groups: dict[str, tuple[str, ...]] = {}
        for key, others in entries.items():
            named = (name for pattern in (key, *others) for name in self._matching(pattern))
            group = tuple(dict.fromkeys(member for name in named for member in self.group_of(name)))
            self._groups |= dict.fromkeys(group, group)

    def group_of(self, name: str) -> tuple[str, ...]:
        return self._groups.get(name, (name,))

    def resource_of(self, name: str) -> str:
        """What a snapshot calls its space."""
        return "storage:" + "+".join(sorted(self.group_of(name)))

    def target_on(self, node: str, name: str, content: str) -> str | None:
        """The storage that takes a volume of `name` there. Its own comes first."""
        there = self._storages.get(node, {})
        candidates = (one for one in (name, *self.group_of(name)) if one in there and there[one].active)
        return next((one for one in candidates if not content or content in there[one].content), None)

    def warnings(self) -> Iterator[Cause]:
        for pattern in dict.fromkeys(self._patterns):
            if not self._matching(pattern):
                close = closest(pattern, self._local)
                yield Cause(ProxmoxWarning.STORAGE_MAP_UNMATCHED, name=pattern, closest=close)

    def _matching(self, pattern: str) -> list[str]:
        return [name for name in self._local if fnmatchcase(name, pattern)]
