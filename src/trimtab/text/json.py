"""Values as JSON data. Each reason becomes its sentence, with its cause under a key beside it."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from trimtab.model.cause import CAUSE_KEYS, Cause, reason_json
from trimtab.text.say import say
from trimtab.text.voice import FLAGS, Voice

PLAIN = {str, int, float, bool, type(None)}


# By a cause's id and the platform: the cause, kept so that its id is not reused, its sentence and its JSON.
Written = dict[tuple[int, str], tuple[Cause, str, object]]


def to_json(value: object, voice: Voice = FLAGS) -> Any:
    """Absent optional fields are left out, and unknown amounts stay null."""
    return _value(value, voice, {})


def _value(value: object, voice: Voice, written: Written) -> Any:
    if type(value) in PLAIN:
        return value
    if isinstance(value, Cause):
        return say(value, voice)
    if isinstance(value, list | tuple):
        return [_value(item, voice, written) for item in value]
    if is_dataclass(value):
        kind: type = type(value)
        value = _adapter(kind).dump_python(value, by_alias=True, exclude_none=True)
    return _object(value, voice, written) if isinstance(value, dict | Mapping) else value


def _object(fields: Mapping[str, Any], voice: Voice, written: Written) -> dict[str, Any]:
    if isinstance(platform := fields.get("platform"), str):
        voice = voice.on(platform)
    data = {}
    for key, value in fields.items():
        if type(value) in PLAIN:
            data[key] = value
        elif isinstance(value, Cause) and value and key in CAUSE_KEYS:
            if (which := (id(value), voice.platform)) not in written:  # thousands of pods may share it
                written[which] = value, say(value, voice), value.as_json()
            _, data[key], data[CAUSE_KEYS[key]] = written[which]
        elif (
            key == "causes"
            and isinstance(value, list | tuple)
            and all(isinstance(one, Cause) for one in value)
        ):
            data[key] = [cause.as_json() | {"reason": say(cause, voice)} for cause in value]
        else:
            data[key] = _value(value, voice, written)
            if key in CAUSE_KEYS and (causes := _causes_in(value)):
                data[CAUSE_KEYS[key]] = causes
    return data


def _causes_in(value: object) -> object:
    """In the shape of `value`: a list of them, or one for each name."""
    if isinstance(value, Mapping) and any(isinstance(one, Cause) for one in value.values()):
        return {name: reason_json(one) for name, one in value.items()}
    if isinstance(value, list | tuple) and any(isinstance(one, Cause) for one in value):
        return [reason_json(one) for one in value]
    return None


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
