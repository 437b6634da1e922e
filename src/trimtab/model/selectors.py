"""The selectors by which rules name guests and nodes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from trimtab.model.names import match_node
from trimtab.model.snapshot import Node, Workload
from trimtab.model.wording import closest

TAG, POOL, LABEL = "tag:", "pool:", "label:"
RANGE = re.compile(r"([0-9]{1,9}) *- *([0-9]{1,9})")
WILDCARD = re.compile(r"[*?[]")


def check_guest_selector(written: str) -> str:
    """Raises ValueError for one that no guest could ever match."""
    prefix, rest = _split(written)
    if prefix not in ("", TAG, POOL) or not rest:
        raise ValueError("should be a VMID, a range such as 100-110, a name, tag:TAG or pool:POOL")
    if span := RANGE.fullmatch(written):
        if int(span[1]) > int(span[2]):
            raise ValueError("is a range that ends before it begins")
    elif not prefix and re.fullmatch(r"-[0-9]*|[0-9]+ *-|[0-9]+ *(\.\.+|--+|[^ -~]) *[0-9]*", written):
        raise ValueError("should be a range with both ends, such as 100-110")
    elif re.search(r"[\s,;]", rest):
        raise ValueError("should be one selector; list several as [a, b]")
    return written


def check_node_selector(written: str) -> str:
    """Raises ValueError for one that no node could ever match."""
    prefix, rest = _split(written)
    if prefix not in ("", LABEL) or not rest.partition("=")[0] or (not prefix and re.search(r"[\s,=]", rest)):
        raise ValueError("should be a node's name or label:KEY=VALUE")
    return written


def is_by_pool(selector: str) -> bool:
    return _split(selector)[0] == POOL


def names_guest(selector: str, vmid: str, name: str) -> bool:
    return any(fnmatchcase(key.casefold(), selector.casefold()) for key in (vmid, name))


def select_nodes(selector: str, nodes: Mapping[str, Node]) -> list[str]:
    """Letter case does not matter, nor does a domain after the name."""
    prefix, pattern = _split(selector)
    if prefix == LABEL:
        key, equals, value = (part.strip().casefold() for part in pattern.partition("="))
        return [
            name
            for name, node in nodes.items()
            if any(
                label.casefold() == key and (not equals or fnmatchcase(text.casefold(), value))
                for label, text in node.labels.items()
            )
        ]
    if not WILDCARD.search(selector):
        return [name] if (name := match_node(selector, nodes)) else []
    return nodes_matching(selector, nodes)


def nodes_matching(pattern: str, nodes: Collection[str]) -> list[str]:
    """A domain after the pattern is dropped, if no name has it."""
    whole = pattern.casefold()
    short = whole.partition(".")[0]
    found = [name for name in nodes if fnmatchcase(name.casefold(), whole)]
    return found or [name for name in nodes if short != "*" and fnmatchcase(name.casefold(), short)]


class GuestIndex:
    """Finds the workloads that a selector means. A disk goes by its guest."""

    def __init__(self, workloads: Sequence[Workload]) -> None:
        self._has_tags = any(each.tags is not None for each in workloads)
        self._nameless = [each for each in workloads if each.busy and not each.name]
        self._keys: dict[str, dict[str, list[Workload]]] = {key: defaultdict(list) for key in ("", TAG, POOL)}
        for each in workloads:
            for key in {_vmid(each).casefold(), each.name.casefold()} - {""}:
                self._keys[""][key].append(each)
            for tag in each.tags or ():
                self._keys[TAG][tag.casefold()].append(each)
            if each.pool:
                self._keys[POOL][each.pool].append(each)
        self._numbered = [(int(_vmid(each)), each) for each in workloads if _is_vmid(_vmid(each))]

    def select(self, selector: str) -> list[Workload]:
        by_key, pattern = self._lookup(selector)
        keys = [key for key in by_key if fnmatchcase(key, pattern)] if WILDCARD.search(pattern) else [pattern]
        found = [each for key in keys for each in by_key.get(key, ())]
        if span := RANGE.fullmatch(selector):
            first, last = map(int, span.groups())
            found += [each for vmid, each in self._numbered if first <= vmid <= last]
        return found

    def undecided(self, selector: str) -> list[Workload]:
        """Those that it might mean too, as their names are unknown."""
        by_name = not (_split(selector)[0] or _is_vmid(selector) or RANGE.fullmatch(selector))
        return self._nameless if by_name else []

    def cannot_answer(self, selector: str) -> bool:
        """Whether it asks for tags or pools, and the snapshot has not recorded them."""
        return not self._has_tags and _split(selector)[0] in (TAG, POOL) and not self.select(selector)

    def closest(self, selector: str) -> str | None:
        by_key, pattern = self._lookup(selector)
        names: Iterable[str] = (key for key in by_key if not _is_vmid(key))
        close = closest(pattern, names)
        return close and _split(selector)[0] + close

    def _lookup(self, selector: str) -> tuple[Mapping[str, list[Workload]], str]:
        """Proxmox tells pools apart by letter case, and nothing else."""
        prefix, pattern = _split(selector)
        return self._keys.get(prefix, {}), pattern if prefix == POOL else pattern.casefold()


def _split(selector: str) -> tuple[str, str]:
    prefix, colon, rest = selector.partition(":")
    return (prefix.strip().casefold() + colon, rest.strip()) if colon else ("", selector)


def _vmid(workload: Workload) -> str:
    return workload.part_of or workload.id


def _is_vmid(word: str) -> bool:
    return len(word) <= 9 and word.isdecimal()
