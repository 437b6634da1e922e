"""The INI files of ProxLB 0.9 to 1.0.6. Errors name the line but never quote it: it may hold a secret."""

import configparser
import io
import re

from trimtab.compat.proxlb.config import common
from trimtab.compat.proxlb.config.common import PLAIN_KEY, Keys, Switch, Values, ini_login
from trimtab.config.files import text_of
from trimtab.config.settings import ConfigFile, MoveSettings
from trimtab.config.values import Names
from trimtab.model.errors import InputError
from trimtab.model.snapshot import Amount
from trimtab.model.validation import input_error

# configparser's time grows with the square of either.
MAX_LINES = 5_000
MAX_SPACES = 200
HEADING = re.compile(r"^\[(proxmox|balancing|vm_balancing|service)\]", re.IGNORECASE | re.MULTILINE)
KINDS: dict[str, tuple[str, ...]] = {"vm": ("vm",), "ct": ("ct",), "all": ("vm", "ct")}


def is_ini(content: bytes) -> bool:
    """Goes by the ASCII in it, so that a file which is not UTF-8 is refused for that."""
    text = content.decode("ascii", "ignore").replace("\0", "")
    return bool(HEADING.search(text.lstrip().replace("\r", "\n")))


def parse_ini(content: bytes, source: str) -> dict[str, dict[str, str]]:
    """Blank values are left out, and `%%` is `%`."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        text = io.StringIO(text_of(content, source), newline=None).read()
        if text.count("\n") > MAX_LINES:
            raise InputError(f"{source}: more than the limit of {MAX_LINES:,} lines")
        if any(len(spaces) > MAX_SPACES for spaces in re.findall(r"[^\S\n]+", text)):
            raise InputError(f"{source}: more than the limit of {MAX_SPACES} spaces in a row")
        parser.read_string(text)
    except configparser.MissingSectionHeaderError as error:
        raise InputError(f"{source}: line {error.lineno}: comes before the first [section]") from None
    except (configparser.DuplicateOptionError, configparser.DuplicateSectionError) as error:
        raise InputError(f"{source}: line {error.lineno}: repeats an earlier key or section") from None
    except configparser.ParsingError as error:
        raise InputError(f"{source}: line {error.errors[0][0]}: should be 'key: value'") from None
    sections = {name: dict(parser[name]) for name in parser.sections()}
    for name, values in sections.items():
        for key, value in values.items():
            if re.search(r"\n.*[:=]", value):
                cause = "the next line is indented further, so it is taken for part of this value"
                raise InputError(f"{source}: [{name}] {key}: {cause}")
    return {
        name: {key: value.replace("%%", "%") for key, value in values.items() if value}
        for name, values in sections.items()
    }


def translate_ini(content: bytes, source: str) -> ConfigFile:
    sections = parse_ini(content, source)
    slips = [
        f"[{name}] {key}: quotes, and a comment after the value, count as part of it, as in ProxLB"
        for name, values in sections.items()
        for key, value in values.items()
        if key != "api_pass" and re.fullmatch(PLAIN_KEY, key) and re.search(r"""["'#;]""", value)
    ]
    try:
        return _translated(Keys(sections, source, notes=slips.copy()))
    except InputError as error:
        raise input_error(source, [str(error).removeprefix(f"{source}: "), *slips]) from None


def _translated(file: Keys) -> ConfigFile:
    is_later = "vm_balancing" in file
    if is_later:
        file.no_effect("balancing", "[vm_balancing] takes its place")
    balancing, service = (
        _section(file, "vm_balancing" if is_later else "balancing"),
        _section(file, "service"),
    )
    storage = _storage(_section(file, "storage_balancing"))
    for unused in ("update_service", "api"):
        _section(file, unused).not_needed("enable", "ProxLB never acted on it either")
    _note_spaced_lists(balancing)
    values = {
        "proxmox": ini_login(_section(file, "proxmox")),
        "balance": _balance(balancing),
        "nodes": common.node_lists(balancing),
        "guests": _guests(balancing),
        "moves": {"parallel": _at_once(balancing)},
        "storage": storage,
        "daemon": _daemon(service, balancing),
    }
    once = not service.get("daemon", Switch, True)
    return common.finished(file, values, "proxlb-1.0" if is_later else "proxlb-0.9", once=once)


def _section(file: Keys, name: str) -> Keys:
    return file.section(name, f"[{name}] ")


def _balance(keys: Keys) -> Values:
    keys.not_needed("mode_option", "targets are chosen to level the loads in percent")
    keys.not_needed("enforce_affinity_groups", "tag rules always apply, as they did in ProxLB")
    return {
        "resources": [common.method(keys)],
        "mode": keys.choice("mode", "used", "assigned"),
        "tolerance": keys.get("balanciness", Amount, 10),
        "repair_pins": False,
    }


def _guests(keys: Keys) -> Values:
    kinds, enabled = KINDS[keys.choice("type", *KINDS)], keys.get("enable", Switch, True)
    if not enabled:  # storage balancing goes on without it
        keys.note("enable", "is off, so no guest changes its node, not even for a drain")
    # ProxLB's docs call db* a prefix, but it protected every name that contains db.
    ignore = [f"*{name.strip('*')}*" if "*" in name else name for name in keys.get("ignore_vms", Names, ())]
    return {"ignore": ignore, **common.movable_kinds(kinds, "always" if enabled else "disks")}


def _at_once(keys: Keys, *, in_use: bool = True) -> int:
    if not keys.get("parallel_migrations", Switch, True):
        return 1
    most = MoveSettings().parallel
    if in_use:
        keys.remark("parallel_migrations", f"up to {most} moves run at once; ProxLB started all, unwatched")
    return most


def _storage(keys: Keys) -> Values:
    enabled = keys.get("enable", Switch, False)
    if enabled:
        keys.choice("method", "disk_space")
    elif "method" in keys:
        keys.choice("method", "disk_space", "disk_io")
    return {
        "balance": enabled,
        "tolerance": keys.get("balanciness", Amount, 10),
        "parallel": _at_once(keys, in_use=enabled),
    }


def _daemon(service: Keys, balancing: Keys) -> Values:
    service.not_needed("config_version", "every version of the file is read")
    master_only = [keys.get("master_only", Switch, False) for keys in (service, balancing)]
    if "schedule" in service and "type" not in balancing and "mode" not in balancing:
        service.note("schedule", "counts hours; ProxLB up to 1.0.0 slept that many minutes")
    return {
        **common.EVERY_RUN_ACTS,
        "interval": service.get("schedule", common.Interval, 24) * common.SECONDS_IN["hours"],
        "master_only": any(master_only),
        "log_level": common.log_level(service, "log_verbosity", "warning"),
    }


def _note_spaced_lists(keys: Keys) -> None:
    for key in ("maintenance_nodes", "ignore_nodes", "ignore_vms"):
        if re.search(r"\s,|,\s", keys.get(key, str, "")):
            keys.note(key, "every name counts; ProxLB missed those with a space beside the comma")
