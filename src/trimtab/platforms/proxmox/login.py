"""Proves who we are, by token or by ticket."""

import re
import threading
from collections.abc import Callable
from urllib.parse import quote

from trimtab.config.settings import ProxmoxSettings
from trimtab.model.clock import Clock
from trimtab.model.errors import InputError, NotPermitted, Transient
from trimtab.platforms.proxmox.api_values import Row

TICKET_RENEWAL = 3600  # half of a ticket's life

Headers = dict[str, str]


class ProxmoxLogin:
    """Gives the headers of a token or a ticket, and renews the ticket."""

    def __init__(self, settings: ProxmoxSettings, clock: Clock) -> None:
        self.name = f"{settings.user}!{settings.token_id}" if settings.token_id else settings.user
        self.by_token = bool(settings.token_id)
        self._clock = clock
        self._lock = threading.Lock()
        self._ticket: Headers = {}
        self._renew_at = 0.0
        secret = settings.token_secret or settings.password
        self._secret = secret.get_secret_value() if secret else ""
        # The HTTP library would quote such a header, secret and all, in its own error.
        if self.by_token and not re.fullmatch(r"[!-~]+", self._secret):
            raise InputError(
                "proxmox.token_secret: should be the token's value alone, in ASCII without spaces"
            )
        if self.by_token and not self.name.isascii():
            raise InputError("proxmox.user: a token's user must be written in ASCII")

    def headers(self, ask_for_ticket: Callable[[Row], object]) -> Headers:
        if self.by_token:
            return {"Authorization": f"PVEAPIToken={self.name}={self._secret}"}
        with self._lock:
            if not self._ticket or self._clock.monotonic() >= self._renew_at:
                self._ticket = self._read(ask_for_ticket({"username": self.name, "password": self._secret}))
                self._renew_at = self._clock.monotonic() + TICKET_RENEWAL
            return self._ticket

    def discard(self, rejected: Headers) -> bool:
        """Says whether logging in again could help."""
        with self._lock:
            if self._ticket is rejected:
                self._ticket = {}
        return not self.by_token

    def without_secrets(self, text: str) -> str:
        """For words that come from outside: a proxy may echo what it was sent."""
        text = re.sub(r"PVE(:|%3A|AuthCookie=|APIToken=)\S+", "***", text)
        return re.sub(rf"(?<!\w){re.escape(self._secret)}(?!\w)", "***", text) if self._secret else text

    def _read(self, reply: object) -> Headers:
        if isinstance(reply, dict) and reply.get("NeedTFA"):
            raise NotPermitted(f"{self.name} needs a second factor to log in; use an API token")
        match reply:
            case {"ticket": str(ticket), "CSRFPreventionToken": str(csrf)} if csrf.isascii():
                return {"Cookie": f"PVEAuthCookie={quote(ticket, safe='')}", "CSRFPreventionToken": csrf}
        raise Transient("the reply to the login holds no ticket")
