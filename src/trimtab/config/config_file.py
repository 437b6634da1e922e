"""What reading a config file yields, whichever program it was written for."""

from dataclasses import dataclass
from typing import Literal

from trimtab.config.settings import Settings

# proxlb-yaml is a file that suits both 1.1 and 2.x. proxlb-0.9 lasted until 1.0.2.
Generation = Literal[
    "trimtab", "proxlb-0.9", "proxlb-1.0", "proxlb-1.1", "proxlb-2", "proxlb-yaml", "policy-keeper"
]


@dataclass(frozen=True, slots=True)
class ConfigFile:
    """The settings in a file, with the program that it was written for."""

    settings: Settings
    generation: Generation = "trimtab"
    once: bool = False  # it asks for a single run
    notes: tuple[str, ...] = ()  # keys without effect, and where trimtab departs from ProxLB
