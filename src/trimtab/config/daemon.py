"""Settings that concern time, and running unattended."""

from typing import Annotated, Literal

from pydantic import Field

from trimtab.config.values import Name, Names, Seconds, Section

Pause = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False)]


class Window(Section):
    """A stretch of time that comes round every week."""

    days: Names = ()  # on which it starts; none means every day
    start: Name  # HH:MM
    hours: Annotated[float, Field(gt=0, le=168)]
    timezone: Name | None = None  # otherwise this machine's


class MaintenanceWindow(Window):
    nodes: Names
    lead_minutes: Pause = 0  # the drain begins this much earlier


class DaemonSettings(Section):
    observe_only: bool = False
    interval: Seconds = 300  # between looks at balance
    delay: Pause = 0  # before the first cycle
    sustain: Pause = 600  # how long imbalance must last
    rest: Pause = 3600  # for a guest after its move
    moves_per_hour: Annotated[int, Field(ge=0)] | None = 20  # for balance
    master_only: bool = False
    log_level: Literal["debug", "info", "warning", "error", "critical"] = "info"
