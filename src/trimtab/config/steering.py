"""The settings for moving pods: `kubernetes.steering` and `kubernetes.moving`."""

import re
from pathlib import Path

from pydantic import field_validator

from trimtab.config.daemon import Pause
from trimtab.config.values import Name, Namespace, Seconds, Section


class WebhookSettings(Section):
    """`trimtab run` serves the admission webhook if this section is there."""

    listen: Name = "127.0.0.1:8443"
    cert_file: Path
    key_file: Path

    @field_validator("listen")
    @classmethod
    def _has_a_port(cls, listen: str) -> str:
        if not (match := re.fullmatch(r".+:([0-9]{1,5})", listen)) or int(match[1]) > 65535:
            raise ValueError("should be HOST:PORT")
        return listen


class SteeringSettings(Section):
    taints: bool = True
    webhook: WebhookSettings | None = None


class MovingSettings(Section):
    ready_timeout: Seconds = 300  # beyond the pod's grace period
    drain_timeout: Seconds = 1800
    metrics_timeout: Pause = 180
    rest_after_miss: Pause = 3600
    lease_namespace: Namespace = "kube-system"
