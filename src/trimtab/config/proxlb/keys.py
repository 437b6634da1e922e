"""A section of a ProxLB file. It knows which keys were asked for, so that none is dropped in silence."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from trimtab.model.errors import InputError
from trimtab.model.validation import validated
from trimtab.model.wording import listed, suggestion

Values = dict[str, Any]  # part of the settings, as a file of ours would hold it

# Messages name no other key, as a slip of punctuation can turn part of a password into one.
PLAIN_KEY = r"[A-Za-z_-]{1,60}"
SWITCH_WORDS = {"enable": "on", "enabled": "on", "disable": "off", "disabled": "off"}


def _switch(written: object) -> object:
    return SWITCH_WORDS.get(word := written.strip().casefold(), word) if isinstance(written, str) else written


Switch = Annotated[bool, BeforeValidator(_switch)]


@cache
def _adapter(kind: Any) -> TypeAdapter[Values]:
    return TypeAdapter(dict[str, kind])


class Keys:
    """Keys match in any letter case. `prefix` is how messages lead up to a key's name."""

    def __init__(
        self,
        data: Values,
        source: str,
        prefix: str = "",
        notes: list[str] | None = None,
        program: str = "ProxLB",
    ) -> None:
        self._program = program
        self.source = source
        self.notes = [] if notes is None else notes
        self._data = data
        self._prefix = prefix
        self._asked: set[str] = set()
        self._sections: list[Keys] = []
        self._spelt: dict[str, list[str]] = {}
        for key in data:
            self._spelt.setdefault(str(key).casefold(), []).append(key)

    def __contains__(self, key: str) -> bool:
        return self._find(key) is not None

    def __bool__(self) -> bool:
        return bool(self._data)

    def names(self) -> list[str]:
        """For a section whose keys are the user's own names, as of nodes or pools. Their case counts."""
        self._spelt.clear()
        return [key for key in self._data if key is not None]

    def raw(self, key: str) -> object:
        return self._data.get(self._find(key) or key)

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        return self.checked(key, kind, self.raw(key)) if key in self else default

    def checked(self, key: str, kind: Any, value: object) -> Any:
        """An error names the key as the file has it, and not the setting that it becomes."""
        name = self._prefix + key
        return validated(_adapter(kind), {name: value}, self.source)[name]

    def require(self, key: str, kind: Any) -> Any:
        if key not in self:
            raise self.error(key, "is required")
        return self.get(key, kind)

    def choice(self, key: str, *words: str) -> str:
        """The first word is the default."""
        word: str = self.get(key, str, words[0]).strip().casefold()
        if word not in words:
            raise self.error(key, f"should be {listed(words, 'or', most=len(words))}")
        return word

    def section(self, key: str, prefix: str | None = None) -> "Keys":
        data = self.get(key, dict[Any, Any], {})
        self._sections.append(Keys(data, self.source, prefix or f"{self._prefix}{key}.", self.notes))
        return self._sections[-1]

    def error(self, key: str, cause: str) -> InputError:
        return InputError(f"{self.source}: {self._prefix}{key}: {cause}")

    def note(self, key: str, text: str) -> None:
        self.notes.append(f"{self._prefix}{key}: {text}")

    def no_effect(self, key: str, why: str) -> None:
        if key in self:
            self.note(key, f"has no effect here: {why}")

    def unknown_keys(self) -> Iterator[str]:
        """Once all is read: a note for each key that nobody asked for."""
        for key in self._data:
            if key not in self._asked and str(key).casefold() not in self._asked:
                name = key if re.fullmatch(PLAIN_KEY, str(key)) else "(a key that is no plain word)"
                cause = f"{self._program} has no such key either{suggestion(name, self._asked)}"
                yield f"{self._prefix}{name}: has no effect here: {cause}"
        for section in self._sections:
            yield from section.unknown_keys()

    def _find(self, key: str) -> str | None:
        is_new = key not in self._asked
        self._asked.add(key)
        spellings = self._spelt.get(key, [key] if key in self._data else [])
        if len(spellings) > 1:
            raise self.error(key, "is set twice, in different letter case")
        if is_new and spellings and spellings != [key]:
            self.note(spellings[0], f"is read as {key}; {self._program} passed over this spelling")
        return spellings[0] if spellings else None
