"""How a sentence addresses its reader: by flags or by config keys, and in which platform's words."""

from collections.abc import Collection, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace

from trimtab.model.cause import Remedy
from trimtab.model.snapshot import STORAGES
from trimtab.model.wording import number_text

FLAG_FOR = {
    "balance.mode": "--mode",
    "balance.tolerance": "--tolerance",
    "failover": "--failover",
    "guests.shut_down": "--shut-down",
    "kubernetes.surge": "--surge",
    "moves.drain_ceiling": "--fill",
    "search.max_cost": "--max-cost",
    "search.max_moves": "--max-moves",
    "search.relax": "--relax",
    "search.seconds": "--seconds",
}
LISTS = ("search.relax", "kubernetes.evict", "proxmox.fingerprints")
STORAGE_KEYS = {"balance.tolerance": "storage.tolerance"}

# The daemon makes a budget of its rate limit, so either setting may be the one to raise.
RAISED_IN_CONFIG = {"search.max_moves": "daemon.moves_per_hour or search.max_moves"}
WORDS = ("WORKLOAD", "NODE", "MOVE", "TO_MOVE", "MOVING", "MOVED", "PROGRAM")
PLAIN_WORDS = ("workload", "node", "move", "move", "moving", "moved")
PLATFORM_WORDS = {
    "proxmox": ("guest", "node", "migration", "migrate", "migrating", "migrated"),
    "kubernetes": ("pod", "node", "eviction", "evict", "evicting", "evicted"),
    STORAGES: ("disk", "storage", "disk move", "move", "moving", "moved"),
}
PLUGIN = "kubectl trimtab"
PROGRAM = ContextVar("PROGRAM", default="trimtab")  # as the command that is running was typed


@dataclass(frozen=True, slots=True)
class ForeignFile:
    """Another program's config, which has its own names for some of our settings and lacks the others."""

    keys: Mapping[str, str]
    advice: Mapping[str, str]  # whole imperatives, for the settings whose values differ too


FOREIGN_FILE = ContextVar[ForeignFile | None]("FOREIGN_FILE", default=None)  # of the command that is running


def key_in_file(setting: str) -> str:
    file = FOREIGN_FILE.get()
    return file.keys.get(setting, f"{setting} (after `trimtab config convert`)") if file else setting


@dataclass(frozen=True, slots=True)
class Voice:
    """A person at the command line can pass a flag. The daemon and its page have only the config."""

    has_flags: bool
    platform: str = ""
    missing_flags: frozenset[str] = frozenset()  # those that the command at hand does not take

    def on(self, platform: str) -> "Voice":
        return replace(self, platform=platform) if platform else self

    def taking(self, flags: Collection[str]) -> "Voice":
        """The sentence that advises --shut-down names the commands that take it."""
        return replace(self, missing_flags=frozenset(FLAG_FOR.values()) - {*flags, "--shut-down"})

    @property
    def words(self) -> dict[str, str]:
        words = (*PLATFORM_WORDS.get(self.platform, PLAIN_WORDS), PROGRAM.get())
        return dict(zip(WORDS, words, strict=True))

    def advice(self, remedy: Remedy) -> str:
        """An imperative, such as `pass --tolerance 13` or `set balance.tolerance: 13`."""
        flag = FLAG_FOR.get(remedy.setting) if self.has_flags else None
        flag = None if flag in self.missing_flags else flag
        key = (
            STORAGE_KEYS.get(remedy.setting, remedy.setting) if self.platform == STORAGES else remedy.setting
        )
        if (file := FOREIGN_FILE.get()) and not flag:
            if key in file.advice:
                return file.advice[key]
            if key not in file.keys:
                return (
                    f"run `trimtab config convert`, and in the new file {self._imperative(remedy, key, None)}"
                )
        return self._imperative(remedy, key_in_file(key), flag)

    def _imperative(self, remedy: Remedy, key: str, flag: str | None) -> str:
        if remedy.value is None:
            return f"raise {flag or RAISED_IN_CONFIG.get(key, key)}"
        if isinstance(remedy.value, bool):
            return f"pass {flag}" if flag and remedy.value else f"set {key}: {str(remedy.value).lower()}"
        value = (
            remedy.value if isinstance(remedy.value, str) else number_text(remedy.value, 2).replace(",", "")
        )
        if flag:
            return f"pass {flag} {value}"
        return f"add {value} to {key}" if key in LISTS else f"set {key}: {value}"


FLAGS = Voice(has_flags=True)
CONFIG_KEYS = Voice(has_flags=False)
COMMAND_VOICE = ContextVar("COMMAND_VOICE", default=FLAGS)  # of the command that is running
