"""Resources that the daemon derives from measured ones, so that a plan can weigh both."""

from typing import Self


class DerivedResource(str):
    """A resource's name, such as `expected memory`, that knows the measured resource whose unit it has."""

    __slots__ = ("base", "qualifier")
    base: str
    qualifier: str

    def __new__(cls, qualifier: str, base: str) -> Self:
        name = super().__new__(cls, f"{qualifier} {base}")
        name.qualifier, name.base = qualifier, base
        return name

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.qualifier, self.base


def base_of(resource: str) -> str:
    return resource.base if isinstance(resource, DerivedResource) else resource
