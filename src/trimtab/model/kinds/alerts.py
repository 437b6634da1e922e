"""What is said of the delivery of alerts."""

from enum import auto

from trimtab.model.cause import Kind


class Alerting(Kind):
    """How an alert fares."""

    TEST_ALERT = auto()
    ALERT_SENT = auto()
    ALERT_NOT_SENT = auto()
    ALERTS_DROPPED = auto()
    ALERTS_QUEUED = auto()
