"""What is said of the delivery of alerts."""

from trimtab.model.kinds.alerts import Alerting
from trimtab.text.sentences import Sentences

SENTENCES: Sentences = {
    Alerting.TEST_ALERT: "This is a test alert from {host}, and nothing needs to be done",
    Alerting.ALERT_SENT: "Sent to {target}",
    Alerting.ALERT_NOT_SENT: "Not sent to {target}:",
    Alerting.ALERTS_DROPPED: ("Alerts for {target} are being dropped", "Try it with `{PROGRAM} test-alert`"),
    Alerting.ALERTS_QUEUED: "{count} are waiting already",
}
