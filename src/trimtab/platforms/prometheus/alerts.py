"""The body of Alertmanager's webhook."""

import json
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from trimtab.model.errors import InputError
from trimtab.model.scaling import MAX_ALERTS_BYTES, AlertNotice
from trimtab.model.validation import validated
from trimtab.model.wording import amount_text

SOURCE = "the alerts"


class _Alert(BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]


class _Body(BaseModel):
    alerts: list[_Alert]


BODY = TypeAdapter(_Body)


def parse_alerts(body: bytes) -> tuple[AlertNotice, ...]:
    """Each entry's own status counts: that of the whole is `firing` while any one is."""
    if len(body) > MAX_ALERTS_BYTES:
        raise InputError(f"{SOURCE}: larger than the limit of {amount_text('disk', MAX_ALERTS_BYTES)}")
    try:
        data = json.loads(body)
    except RecursionError:
        raise InputError(f"{SOURCE}: nested too deeply") from None
    except ValueError:
        raise InputError(f"{SOURCE}: should be the JSON that Alertmanager's webhook sends") from None
    return tuple(
        AlertNotice(each.labels["alertname"], each.status == "firing", each.labels)
        for each in validated(BODY, data, SOURCE).alerts
        if "alertname" in each.labels
    )
