"""Why a request got no reply, and what may be done next."""

import ssl
from enum import Enum, auto

from trimtab.model.errors import PlatformError, Refused, Transient, Uncertain


class RequestStage(Enum):
    """How far a request got."""

    INVALID = auto()
    UNREACHABLE = auto()
    NO_HANDSHAKE = auto()
    DISTRUSTED = auto()
    # From here on, the server may have acted.
    TIMED_OUT = auto()
    BROKE_OFF = auto()
    UNACCEPTABLE = auto()


class HttpFailure(Exception):
    """A request without a usable reply. Its text holds no path, query or header, which may be secrets."""

    def __init__(
        self, stage: RequestStage, text: str, distrust: ssl.SSLCertVerificationError | None = None
    ) -> None:
        super().__init__(text)
        self.stage, self.distrust = stage, distrust

    def kind(self, *, harmless: bool) -> type[PlatformError]:
        """A request is harmless if it may be sent twice."""
        if self.stage in (RequestStage.INVALID, RequestStage.DISTRUSTED):
            return Refused
        if self.stage in (RequestStage.UNREACHABLE, RequestStage.NO_HANDSHAKE):
            return Transient
        if not harmless:
            return Uncertain
        return Refused if self.stage is RequestStage.UNACCEPTABLE else Transient
