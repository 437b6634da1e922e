"""When the daemon switches hosts off, and when it wakes them."""

from fnmatch import fnmatchcase

from trimtab.config.values import Count, Names, Pause, Percent, Section
from trimtab.config.windows import Window


class PowerSavingSettings(Section):
    """The `power.saving` section."""

    enabled: bool = False
    wake_above: Percent = 85  # of memory or CPU, as expected on the hosts that are on
    hysteresis: Percent = 4  # points
    sleep_hours: tuple[Window, ...] = ()  # if there are any, all hosts are on outside them
    awake_hours: tuple[Window, ...] = ()
    min_hosts: Count = 2
    keep_on: Names = ()  # * is a wildcard
    min_on: Pause = 3600  # after a wake, before any host is switched off
    min_off: Pause = 1800  # for which a host must be expected to sleep
    boot_time: Pause = 300

    def keeps_on(self, node: str) -> bool:
        return any(fnmatchcase(node, pattern) for pattern in self.keep_on)

    @property
    def sleep_below(self) -> float:
        """The load that the hosts which stay on may be expected to reach."""
        return self.wake_above - self.hysteresis
