"""From a cause to its sentences: the statement, the causes behind it, and the next step."""

from trimtab.model.cause import Cause, Reason
from trimtab.model.wording import listed
from trimtab.text.sentences import sentence_for
from trimtab.text.template import fill, has_all
from trimtab.text.voice import FLAGS, Voice

USUAL_NEXT_STEP = "To allow it, {remedy}"


def say(reason: Reason | None, voice: Voice = FLAGS) -> str:
    """One line. Words that are not ours are given as they are. The fact `platform` sets the voice's."""
    if not isinstance(reason, Cause):
        return reason or ""
    if reason.stored_text is not None:
        return reason.stored_text
    voice = voice.on(reason.facts.get("platform", ""))
    entry = sentence_for(reason.kind)
    statement, next_step = (entry, USUAL_NEXT_STEP) if isinstance(entry, str) else entry
    facts = reason.facts | voice.words
    facts["remedy"] = listed(map(voice.advice, reason.remedies), "or") if reason.remedies else ""
    opening, behind = fill(statement, facts), list(reason.because)
    if opening and behind and isinstance(behind[0], str):
        opening = f"{opening.removesuffix(':')}: {behind.pop(0)}"
    closing = fill(next_step, facts) if has_all(next_step, facts) else ""
    sentences = (opening, *(say(one, voice) for one in behind), closing)
    return " ".join(one if one.endswith((".", "?", "!", ":")) else f"{one}." for one in sentences if one)
