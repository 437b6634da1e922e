"""Proves that nodes have restarted. One that was only told to still looks healthy."""

from collections.abc import Mapping

from trimtab.control.context import Context
from trimtab.control.platform import ShowsBoots
from trimtab.model.boot import Boot
from trimtab.model.errors import Refused

NO_RESTART = "if the command is not meant to restart a node, add --no-restart"


def current_boot(context: Context, node: str) -> Boot:
    platform = context.platform
    if isinstance(platform, ShowsBoots) and not (boot := platform.boot(node)).is_blank:
        return boot
    raise Refused(f"{node} shows no uptime or boot ID to prove a restart by ({NO_RESTART})")


def not_restarted(context: Context, before: Mapping[str, Boot]) -> list[str]:
    return [node for node, boot in before.items() if not current_boot(context, node).is_after(boot)]
