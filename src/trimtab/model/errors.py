"""Errors, classed by what the caller does next. Their text is for people and holds no secret."""


class TrimtabError(Exception):
    """Anything that is reported as a message, without a traceback."""


class InputError(TrimtabError):
    """A flag, config, snapshot or plan is wrong. The user must correct it."""


class PlatformError(TrimtabError):
    """The cluster could not be read or changed."""


class Transient(PlatformError):
    """Nothing was changed, and the same call may work later."""


class Refused(PlatformError):
    """The platform said no. Nothing was changed, and asking again will not help."""


class NotPermitted(Refused):
    """The login failed or lacks a privilege, which the message names."""


class Uncertain(PlatformError):
    """A change was requested but no reply came. Look before asking again."""
