"""What only the page's answers say."""

from enum import auto

from trimtab.model.cause import Kind


class Watched(Kind):
    """Why a daemon that goes by contention leaves a workload where it is."""

    SAVES_TOO_LITTLE = auto()
