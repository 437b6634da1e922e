"""Questions about a pod's JSON."""

from tests.platforms.kubernetes.bed.api import joined


def name_of(pod):
    return joined(pod["metadata"]["namespace"], pod["metadata"]["name"])


def workload_of(pod):
    metadata = pod["metadata"]
    return joined(metadata["namespace"], metadata.get("labels", {}).get("app", metadata.get("name")))


def is_leaving(pod):
    return "deletionTimestamp" in pod["metadata"]


def is_ready(pod):
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", [])}
    return conditions.get("Ready") == "True" and not is_leaving(pod)
