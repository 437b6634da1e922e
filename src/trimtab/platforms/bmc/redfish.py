"""Redfish, with a Basic login. No request goes to any other address than the configured one."""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from trimtab.config.power import TRUST_KEYS, PowerSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, PlatformError, Refused, Transient
from trimtab.model.platform import WakeProbe
from trimtab.model.scaling import Page
from trimtab.model.wording import listed
from trimtab.platforms.bmc.login import ControllerLogin
from trimtab.platforms.http.client import HttpClient, HttpReply, within
from trimtab.platforms.http.failure import HttpFailure
from trimtab.platforms.http.fetcher import failure_text, refusal
from trimtab.platforms.http.transport import Network
from trimtab.platforms.http.trust import distrust_text, trusting

ROOT = "/redfish/v1/"
LINK = "@odata.id"
MAX_REPLY_BYTES = 2**20
MOST_PAGES = 10
# A host that is on its way down has power, and would not heed a request to switch on.
HAS_POWER = {"On": True, "PoweringOn": True, "PoweringOff": True, "Paused": True, "Off": False}


class Distrusted(Refused):
    """The controller's certificate is not trusted."""


class RedfishController:
    """One system of a Redfish service."""

    def __init__(self, settings: PowerSettings, node: str, clock: Clock) -> None:
        self._host, self._login = settings.hosts[node], ControllerLogin(settings, node)
        self._name, self._node, self._clock = self._login.controller, node, clock
        self._origin = "https://{}:{}".format(*self._host.endpoint)
        self._trust_key = settings.section_with(node, TRUST_KEYS)
        try:
            self._tls = trusting(self._host, self._trust_key)
        except InputError as error:
            raise Refused(f"cannot ask {self._name}: {error}") from None
        self._system_path: str | None = None

    def probe(self) -> WakeProbe:
        system = self._system()
        self._reset_request(system)  # so that a system which cannot be switched on fails now
        is_on = HAS_POWER.get(str(system.get("PowerState")))
        return WakeProbe.of("redfish", self._origin, self._system_path, system.get("UUID"), is_on=is_on)

    def switch_on(self) -> None:
        """The state follows some seconds after the reply."""
        request = self._reset_request(self._system())
        try:
            self._send("POST", *request)
        except PlatformError:
            # Each maker has another error for a host that is on already.
            with suppress(PlatformError):
                if self._system().get("PowerState") in ("On", "PoweringOn"):
                    return
            raise

    def _system(self) -> dict[str, Any]:
        self._system_path = self._system_path or self._find_system()
        return self._get(self._system_path)

    def _find_system(self) -> str:
        paths, wanted = list(self._members()), self._host.system
        ids = [unquote(path.rstrip("/").rpartition("/")[2]) for path in paths]
        found = [path for path, name in zip(paths, ids, strict=True) if wanted in (None, name, path)]
        if len(found) == 1:
            return found[0]
        if not paths:
            raise Refused(f"{self._name} lists no system")
        trouble = f"has no system {wanted}" if wanted and not found else "has several systems"
        choices = self._login.quoted(listed(ids, "or"))
        raise Refused(f"{self._name} {trouble}; set power.hosts.{self._node}.system to {choices}")

    def _members(self) -> Iterator[str]:
        link = _at(self._get(ROOT), "Systems", LINK)
        for _ in range(MOST_PAGES):
            page = self._get(self._own_path(link, "its systems"))
            members = page.get("Members")
            for member in members if isinstance(members, list) else ():
                yield self._own_path(_at(member, LINK), "a system")
            if not (link := page.get("Members@odata.nextLink")):
                return
        raise Refused(f"{self._name} lists its systems on more than {MOST_PAGES} pages")

    def _reset_request(self, system: dict[str, Any]) -> tuple[str, bytes]:
        """Never PushPowerButton, which would switch off a host that has just come up."""
        action = _at(system, "Actions", "#ComputerSystem.Reset")
        allowed = _at(action, "ResetType@Redfish.AllowableValues")
        must_force = isinstance(allowed, list) and "On" not in allowed and "ForceOn" in allowed
        body = json.dumps({"ResetType": "ForceOn" if must_force else "On"}).encode()
        return self._own_path(_at(action, "target"), "switching on"), body

    def _own_path(self, link: object, purpose: str) -> str:
        if not isinstance(link, str) or not link:
            raise Refused(f"{self._name} gives no address for {purpose}")
        host, port = self._host.endpoint
        with suppress(ValueError):
            parts = urlsplit(urljoin(self._origin + ROOT, link))
            is_own = (parts.scheme, parts.hostname, parts.port or 443) == ("https", host.strip("[]"), port)
            if is_own and parts.path.startswith("/"):
                return f"{parts.path}?{parts.query}" if parts.query else parts.path
        raise Refused(
            f"{self._name} points elsewhere for {purpose}, and the login is sent to no other address: "
            f"{self._login.quoted(link)}"
        )

    def _get(self, path: str) -> dict[str, Any]:
        if (document := self._send("GET", path).json_object()) is None:
            raise Transient(f"the reply of {self._name} is not one of Redfish's")
        return document

    def _send(self, method: str, path: str, body: bytes | None = None) -> HttpReply:
        seconds, harmless = self._host.timeout, method == "GET"
        headers = {"Authorization": self._login.basic, "Accept": "application/json", "OData-Version": "4.0"}
        headers |= {"Content-Type": "application/json"} if body else {}

        def exchange() -> HttpReply:
            with closing(HttpClient(Network(None, self._tls), self._clock, MAX_REPLY_BYTES)) as http:
                return http.send(method, self._origin + path, headers, body, timeout=seconds, total=seconds)

        try:
            reply = within(seconds, exchange)
        except HttpFailure as failure:
            if failure.distrust:
                why = distrust_text(failure.distrust, self._trust_key)
                raise Distrusted(f"cannot ask {self._name}: {why}") from None
            cleaned = HttpFailure(failure.stage, self._login.quoted(failure))
            raise failure.kind(harmless=harmless)(failure_text(cleaned, self._name, seconds)) from None
        if reply.status >= 300:
            raise refusal(self._name, Page(reply.status, "", {}), self._complaint(reply), harmless=harmless)
        return reply

    def _complaint(self, reply: HttpReply) -> str:
        if reply.status == 401:
            return f"the login of {self._login.user} was rejected; check the user and the password"
        if reply.status < 400:
            target = self._login.quoted(reply.headers.get("Location", "another address"))
            return f"it redirects to {target}, and the login follows no redirect"
        error = _at(reply.json_object(), "error")
        details = _at(error, "@Message.ExtendedInfo")
        first = details[0] if isinstance(details, list) and details else None
        return self._login.quoted(_at(first, "Message") or _at(error, "message") or reply.reason)


def _at(document: object, *keys: str) -> object:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
