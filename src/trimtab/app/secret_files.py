"""The files that hold a config's secrets, and whether other users can get at them."""

import grp
import os
import pwd
import shlex
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, SecretStr

from trimtab.config.daemon import DAEMON_SECRETS
from trimtab.config.files import user_name
from trimtab.config.settings import Settings
from trimtab.model.cause import Cause
from trimtab.model.diagnosis import Observation
from trimtab.model.errors import InputError
from trimtab.model.kinds.doctor import SecretFile
from trimtab.text.say import say

SECRET_FILE_KEYS = (
    "password_file",
    "token_secret_file",
    "token_file",
    "key_file",
    *(f"{key}_file" for key in DAEMON_SECRETS),
)
MANAGED_FOLDERS = ("/run/credentials", "/run/secrets")  # systemd's, and those of Docker and Podman


def secret_files(config: Path | None, settings: Settings) -> dict[Path, bool]:
    """Each with whether it holds nothing else. `settings` are as parsed, with no secret read yet."""
    files = {}
    for key, value in _values(settings):
        if isinstance(value, SecretStr) and config:
            files[config] = False
        elif key in SECRET_FILE_KEYS and isinstance(value, Path):
            files[value] = True
    if (own := settings.kubernetes) and (own.kubeconfig or own.context):
        from trimtab.platforms.kubernetes.kubeconfig import chosen_context

        with suppress(InputError):  # the login reports it
            files |= chosen_context(own.kubeconfig, own.context).secret_files
    return files


def start_up_warnings(config: Path | None, settings: Settings) -> list[str]:
    """A config is often left open within a closed folder, which is for `doctor` alone to remark on."""
    files = (
        path for path, is_alone in secret_files(config, settings).items() if is_alone or _is_in_the_open(path)
    )
    return [
        say(Cause(SecretFile.SECRET_EXPOSED, found.reason, command=" && ".join(found.commands)))
        for found in map(exposure, files)
        if found
    ]


def exposure(path: Path) -> Observation | None:
    """Its commands leave the file readable for whoever runs trimtab."""
    try:
        info = path.stat()
        if not stat.S_ISREG(info.st_mode) or _is_managed(path):
            return None
    except OSError:  # whoever reads it reports that
        return None
    mode, me, name = stat.S_IMODE(info.st_mode), os.geteuid(), str(path.absolute())
    is_shared = bool(mode & 0o060) and _is_shared(info)
    opened = mode & (0o066 if is_shared else 0o006)
    is_foreign = me != 0 and info.st_uid not in (0, me)
    if opened & 0o044:
        reason = Cause(SecretFile.SECRET_READABLE, path=name, permissions=f"{mode:04o}")
    elif opened:
        reason = Cause(SecretFile.SECRET_WRITABLE, path=name, permissions=f"{mode:04o}")
    elif is_foreign:
        reason = Cause(SecretFile.SECRET_OF_OTHER_USER, path=name, owner=user_name(info.st_uid))
    else:
        return None
    if me not in (0, info.st_uid):
        commands = [("sudo", "chown", user_name(me), name), ("chmod", "600", name)]
    else:
        is_for_a_service = mode & 0o040 and not is_shared and _group_members(info) - {user_name(info.st_uid)}
        commands = [("chmod", "640" if is_for_a_service else "600", name)]
    return Observation("warning", reason, tuple(map(shlex.join, commands)))


def _values(section: BaseModel | Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in dict(section).items():
        if isinstance(value, BaseModel | Mapping):
            yield from _values(value)
        elif isinstance(value, tuple):
            yield from ((key, item) for item in value)
        else:
            yield key, value


def _is_managed(path: Path) -> bool:
    """Systemd, the kubelet and their like set the mode, and show the file to this service alone."""
    real = path.resolve()
    folders = filter(None, (*MANAGED_FOLDERS, os.environ.get("CREDENTIALS_DIRECTORY")))
    if any(real.is_relative_to(Path(folder).resolve()) for folder in folders):
        return True
    is_projected = any(part.startswith("..") and part[2:3].isdecimal() for part in real.parts)
    is_in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ  # where a subPath mount is a plain file
    return is_projected or (is_in_a_pod and bool(os.statvfs(real).f_flag & os.ST_RDONLY))


def _is_shared(info: os.stat_result) -> bool:
    """A group may let in one account besides the owner, as root:trimtab does for the service."""
    others = _group_members(info) - {"root", user_name(info.st_uid)}
    return len(others) > 1 or (os.geteuid() != 0 and bool(others - {user_name(os.geteuid())}))


def _group_members(info: os.stat_result) -> set[str]:
    members = {user.pw_name for user in pwd.getpwall() if user.pw_gid == info.st_gid}
    with suppress(KeyError):
        members.update(grp.getgrgid(info.st_gid).gr_mem)
    # Some systems give root's group to a few accounts that cannot log in.
    return {"root"} if info.st_gid == 0 else members


def _is_in_the_open(path: Path) -> bool:
    try:
        return all(folder.stat().st_mode & 0o001 for folder in path.resolve().parents)
    except OSError:
        return False
