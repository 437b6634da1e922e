"""One kind of object, kept between reads so that only what has changed is fetched and parsed again."""

from collections.abc import Callable
from typing import Generic, TypeVar

from trimtab.platforms.kubernetes.client import JSON, Client, Row
from trimtab.platforms.kubernetes.reading.parsing import id_of
from trimtab.platforms.quoting import path_of

T = TypeVar("T")

METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
OBJECTS_PER_REQUEST = 25  # a request costs about as much as this many objects in a list


class Listing(Generic[T]):
    """Every read asks the server for the version of every object, so none is ever stale."""

    def __init__(
        self, client: Client, group: str, plural: str, parse: Callable[[Row], T], fields: str = ""
    ) -> None:
        self._client = client
        self._group = group
        self._plural = plural
        self._parse = parse
        self._query = {"fieldSelector": fields} if fields else {}
        self._known: dict[str, tuple[str, T]] = {}

    def read(self) -> dict[str, T]:
        """By `namespace/name`, or by name."""
        path = f"{self._group}/{self._plural}"
        known = self._updated(path) if len(self._known) > OBJECTS_PER_REQUEST else None
        self._known = known or dict(self._client.items(path, self._entry, self._query))
        return {key: value for key, (_, value) in self._known.items()}

    def _updated(self, path: str) -> dict[str, tuple[str, T]] | None:
        """None if the whole list is the cheaper or the only way to one moment's state."""
        versions = dict(self._client.items(path, _version, self._query, accept=METADATA_ONLY))
        changed = [
            key for key, now in versions.items() if key not in self._known or self._known[key][0] != now
        ]
        if len(changed) * OBJECTS_PER_REQUEST > len(versions):
            return None
        fetched = {}
        for key in changed:
            *namespace, name = key.split("/")
            scope = path_of("namespaces", *namespace) if namespace else ""
            row = self._client.find(f"{self._group}{scope}{path_of(self._plural, name)}")
            if row is None or _version(row) != (key, versions[key]):
                return None
            fetched[key] = self._entry(row)[1]
        return {key: fetched.get(key) or self._known[key] for key in versions}

    def _entry(self, row: Row) -> tuple[str, tuple[str, T]]:
        key, version = _version(row)
        known = self._known.get(key)
        return key, known if known and known[0] == version else (version, self._parse(row))


def _version(row: Row) -> tuple[str, str]:
    return id_of(row), row["metadata"]["resourceVersion"]
