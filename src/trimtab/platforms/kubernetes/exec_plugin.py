"""Runs a kubeconfig's exec plugin as kubectl does. Errors never quote its output, which holds secrets."""

import base64
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from trimtab.model.errors import InputError, NotPermitted, Transient
from trimtab.platforms.escape import one_line
from trimtab.platforms.kubernetes.kubeconfig import KubeContext

PLUGIN_SECONDS = 120  # a person may have to log in with a browser
EXTENSION = "client.authentication.k8s.io/exec"


class _CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True, defer_build=True)


class _Variable(_CamelCase):
    name: str
    value: str = ""


class _Plugin(_CamelCase):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class _Status(_CamelCase):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: AwareDatetime | None = None


class _Answer(_CamelCase):
    api_version: str
    status: _Status


@dataclass(frozen=True, slots=True, repr=False)
class Credentials:
    """What proves a user to the API server, and when it expires."""

    user: dict[str, Any]  # as in a kubeconfig
    expires: float | None


def run_plugin(context: KubeContext) -> Credentials:
    what = f"the login plugin of context {context.name}"
    try:
        plugin = _Plugin.model_validate(context.user["exec"])
    except ValidationError as error:
        raise InputError(f"{what} is set up wrongly: {_fault(error)}") from None
    try:
        answer = _Answer.model_validate_json(_output(plugin, context, what))
    except ValidationError as error:
        raise NotPermitted(f"{what} printed no ExecCredential: {_fault(error)}") from None
    if answer.api_version != plugin.api_version:
        raise NotPermitted(f"{what} does not answer in {plugin.api_version}, which the kubeconfig asks for")
    status = answer.status
    user: dict[str, Any] = {"token": status.token} if status.token else {}
    if status.client_certificate_data and status.client_key_data:
        user["client-certificate-data"] = base64.b64encode(status.client_certificate_data.encode())
        user["client-key-data"] = base64.b64encode(status.client_key_data.encode())
    if not user:
        raise NotPermitted(f"{what} gave neither a token nor a certificate with its key")
    expiry = status.expiration_timestamp
    return Credentials(user, expiry.timestamp() if expiry else None)


def _output(plugin: _Plugin, context: KubeContext, what: str) -> bytes:
    interactive = plugin.interactive_mode != "Never" and bool(sys.stdin and sys.stdin.isatty())
    if plugin.interactive_mode == "Always" and not interactive:
        raise NotPermitted(f"{what} needs a terminal, as its interactiveMode is Always")
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    variables = {each.name: each.value for each in plugin.env or ()}
    command = str(Path(context.folder, plugin.command)) if os.sep in plugin.command else plugin.command
    try:
        result = subprocess.run(
            [command, *(plugin.args or ())],
            env=os.environ | variables | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if sys.stderr.isatty() else subprocess.PIPE,  # it may show a code to type in
            timeout=PLUGIN_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Transient(f"{what} gave no answer in {PLUGIN_SECONDS} s") from None
    except OSError as error:
        cause = one_line(f"{command}: {error.strerror}. {plugin.install_hint or ''}").removesuffix(".")
        raise NotPermitted(f"{what} cannot be started: {cause}") from None
    if result.returncode:
        said = one_line((result.stderr or b"").decode(errors="replace"))
        raise NotPermitted(f"{what} failed with exit code {result.returncode}: {said}".removesuffix(": "))
    return result.stdout


def _cluster_info(cluster: dict[str, Any]) -> dict[str, Any]:
    info = {key: value for key, value in cluster.items() if key != "extensions"}
    if file := info.pop("certificate-authority", None):
        info.setdefault("certificate-authority-data", base64.b64encode(Path(file).read_bytes()).decode())
    extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
    return info | {"config": extensions.get(EXTENSION)}


def _fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
