"""IPMI 2.0, through ipmitool."""

import os
import re
import shutil
import subprocess

from trimtab.config.power import PowerSettings
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.model.platform import WakeProbe
from trimtab.model.wording import number_text
from trimtab.platforms.bmc.login import ControllerLogin

PROGRAM = "ipmitool"
MAX_USER_BYTES, MAX_PASSWORD_BYTES = 16, 20  # of the protocol
PRIVILEGE = "OPERATOR"  # the least that may switch on. Reads ask for it too, so that a probe proves it
# Whatever went wrong, these are its only words.
NO_SESSION = "Unable to establish IPMI v2"
NO_PRIVILEGE = re.compile(r"Privilege Level to \w+ failed:|Insufficient privilege|unauthorized role")


class IpmiController:
    """One host's controller. Each call is one run of ipmitool, with the password in its environment."""

    def __init__(self, settings: PowerSettings, node: str) -> None:
        self._host, self._login = settings.hosts[node], ControllerLogin(settings, node)
        self._name = self._login.controller
        self._password = self._login.password.encode(errors="surrogateescape")
        if len(self._login.user.encode()) > MAX_USER_BYTES or len(self._password) > MAX_PASSWORD_BYTES:
            raise NotPermitted(
                f"cannot log in to {self._name}: IPMI takes at most {MAX_USER_BYTES} bytes for the user "
                f"and {MAX_PASSWORD_BYTES} for the password"
            )

    def probe(self) -> WakeProbe:
        state = re.search(r"^Chassis Power is (on|off)\s*$", self._power("status", Transient), re.MULTILINE)
        if not state:
            raise Transient(f"{self._name} did not say whether the power is on")
        return WakeProbe.of("ipmi", *self._host.endpoint, is_on=state[1] == "on")

    def switch_on(self) -> None:
        self._power("on", Uncertain)

    def _power(self, command: str, unanswered: type[PlatformError]) -> str:
        if not (program := shutil.which(PROGRAM)):
            raise Refused(f"cannot ask {self._name}: {PROGRAM} is not installed; run `apt install {PROGRAM}`")
        (host, port), cipher = self._host.endpoint, self._host.cipher
        patience = max(1, int(self._host.timeout / 10))  # for a packet, so that it gives up before we do
        # Each value is joined to its option, so that none can be taken for another option.
        options = [
            "-Ilanplus",
            f"-H{host.strip('[]')}",
            f"-p{port}",
            f"-U{self._login.user}",
            f"-L{PRIVILEGE}",
        ]
        options += ["-E", f"-N{patience}", "-R2", *([f"-C{cipher}"] if cipher else [])]
        try:
            result = subprocess.run(
                [program, *options, "chassis", "power", command],
                env={b"IPMI_PASSWORD": self._password, b"PATH": os.fsencode(os.defpath), b"LC_ALL": b"C"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self._host.timeout,
                start_new_session=True,  # without a terminal, it cannot prompt
            )
        except subprocess.TimeoutExpired:
            seconds = number_text(self._host.timeout)
            raise unanswered(f"{self._name} did not answer within {seconds} s") from None
        except OSError as error:
            raise Refused(f"cannot ask {self._name}: {program} cannot be started: {error.strerror}") from None
        if not result.returncode:  # it prints warnings on success too
            return result.stdout
        raise self._failure(result.stderr, unanswered)

    def _failure(self, said: str, unanswered: type[PlatformError]) -> PlatformError:
        words = self._login.quoted(said)
        if NO_PRIVILEGE.search(said):
            return NotPermitted(
                f"{self._login.user} needs the privilege {PRIVILEGE} on {self._name}: {words}"
            )
        if NO_SESSION in said:
            return Transient(
                f"cannot log in to {self._name}: it does not answer, or the user, password or cipher is "
                f"wrong; IPMI does not tell which ({words})"
            )
        return unanswered(f"{PROGRAM} failed on {self._name}: {words}".removesuffix(": "))
