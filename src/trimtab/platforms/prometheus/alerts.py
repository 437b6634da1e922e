"""The body of Alertmanager's webhook."""

from typing import Literal

from pydantic import BaseModel, TypeAdapter

from trimtab.model.documents import parse_json
from trimtab.model.scaling import MAX_ALERTS_BYTES, AlertNotice
from trimtab.model.validation import validated

SOURCE = "the alerts"


class _Alert(BaseModel):
    status: Literal["firing", "resolved"]
    labels: dict[str, str]


class _Body(BaseModel):
    alerts: list[_Alert]


BODY = TypeAdapter(_Body)


def parse_alerts(body: bytes) -> tuple[AlertNotice, ...]:
    """Each entry's own status counts: that of the whole is `firing` while any one is."""
    data = parse_json(body, MAX_ALERTS_BYTES, SOURCE)
    return tuple(
        AlertNotice(each.labels["alertname"], each.status == "firing", each.labels)
        for each in validated(BODY, data, SOURCE).alerts
        if "alertname" in each.labels
    )
