"""Mail and chat, through apprise. Its URLs are secrets, so nothing that it says is passed on."""

import logging
import os
import re
import textwrap
from contextvars import ContextVar
from typing import Literal

from urllib3 import disable_warnings
from urllib3.exceptions import InsecureRequestWarning

from trimtab.model.errors import InputError

Tone = Literal["info", "success", "warning", "failure"]

LONGEST_SUBJECT = 120
# These render Markdown, though apprise sends them text as it is.
RENDER_MARKDOWN = ("Mattermost", "Nextcloud Talk", "Zulip")
HAS_NO_ESCAPES = ("Slack",)  # it would show the backslashes, and takes plain text too
FOR_PROGRAMS = ("JSON", "XML", "Form")  # they take any format, and get text unless their URL names another
# Apprise's own escaping takes in every dot and dash, which some chats then show with a backslash.
MARKUP = re.compile(r"(?P<command>`[\w .:=/-]+`)|[\\`*_~|#&<>\[\]]")
# No escape keeps a chat from taking these for a mention or a link, but an invisible space does.
LIVE_IN_CHAT = re.compile(r"(?<!\w)@(?=\w)|@(?=everyone|here)|<(?=[!@#]|\w+:)|\](?=\()")
NO_WIDTH = "\N{ZERO WIDTH SPACE}"

_said: ContextVar[list[str]] = ContextVar("said")  # by apprise, during this thread's delivery


class Notifier:
    """One URL of apprise's."""

    def __init__(self, url: str, key: str) -> None:
        """`key` is what an error calls it."""
        log = logging.getLogger("apprise")
        log.addFilter(_intercept)
        log.setLevel(logging.DEBUG)  # where it names the cause of a failure
        try:
            import apprise
        except ImportError:
            raise InputError(
                "daemon.notify needs apprise, which is not installed. Install trimtab with its extra: "
                "pip install --constraint constraints.txt '.[alerts]'"
            ) from None
        # Its own timeout uses threads that keep the process from ending. Its sockets have timeouts too.
        asset = apprise.AppriseAsset(
            app_id="trimtab",
            app_desc="trimtab",
            image_url_mask="",
            image_url_logo="",
            async_mode=False,
            service_timeout=0,
        )
        try:
            plugin = apprise.Apprise.instantiate(url, asset)
        except Exception:  # noqa: BLE001 (its text may hold the URL)
            plugin = None
        if plugin is None:
            raise InputError(
                f"{key}: is no URL that apprise can use, such as mailtos://USER:PASSWORD@example.org; "
                "write @, / and other signs in a password as %40, %2F and so on"
            )
        if not plugin.verify_certificate:  # the URL asks for it
            disable_warnings(InsecureRequestWarning)
        self.service = str(plugin.service_name)
        offered = "text" if self.service in FOR_PROGRAMS else "markdown"
        takes_markdown = plugin.resolve_format(offered) == "markdown"
        self._is_mail = not takes_markdown and plugin.title_maxlen > 0 and "mail" in self.service.lower()
        self._is_markdown = self.service not in HAS_NO_ESCAPES and (
            takes_markdown or self.service in RENDER_MARKDOWN
        )
        self._apprise = apprise.Apprise(plugin, asset)

    def deliver(self, cluster: str, body: str, tone: Tone) -> str | None:
        """Returns what went wrong."""
        if self._is_mail:
            title = textwrap.shorten(f"[{cluster}] {body}", LONGEST_SUBJECT, placeholder=" ...")
            body = f"{body}\n\ntrimtab on {cluster}"
        else:  # each chat has its own ways with a title, so that holds no guest's name
            title, body = f"trimtab on {cluster}", LIVE_IN_CHAT.sub(rf"\g<0>{NO_WIDTH}", body)
        _said.set(said := list[str]())
        with self._apprise.notify(
            MARKUP.sub(_escaped, body) if self._is_markdown else body,
            title,
            tone,
            "markdown" if self._is_markdown else "text",
        ) as result:
            return None if result else _failure("\n".join(said))


def _escaped(found: re.Match[str]) -> str:
    return found["command"] or f"\\{found[0]}"


def _intercept(record: logging.LogRecord) -> bool:
    """Keeps each of apprise's records from every handler."""
    _said.get([]).append(record.getMessage())
    return False


def _failure(said: str) -> str:
    """Only codes are taken from it."""
    if code := re.search(r"(?:error=|Exception: \(|': \()([45]\d\d)\b", said):
        return f"the server answered {code[1]}"
    if code := re.search(r"\[Errno (-?\d{1,3})\]", said):
        return os.strerror(int(code[1])).lower() if int(code[1]) > 0 else "its host name is not found"
    if "CERTIFICATE_VERIFY_FAILED" in said:
        return "its certificate is not trusted"
    return "no answer in time" if "timed out" in said else "the service did not take it"
