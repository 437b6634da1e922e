"""How to reach the cluster, in either generation's words."""

import os
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv6Address
from pathlib import Path
from typing import Annotated

from pydantic import Field

from trimtab.config.proxlb.keys import Keys, Switch, Values
from trimtab.config.values import Hosts, Names, Seconds

CA_VARIABLE = "REQUESTS_CA_BUNDLE"
MOST_RETRIES = 20


def ini_login(keys: Keys) -> Values:
    hosts = map(_bracketed, keys.require("api_host", Names))
    values = {"user": keys.require("api_user", str), "password": keys.require("api_pass", str)}
    return values | _connection(keys, "api_host", hosts, "verify_ssl")


def yaml_login(keys: Keys) -> Values:
    hosts = map(_with_port_split_off, keys.require("hosts", Names))
    values = {"user": keys.require("user", str), **_secret(keys)}
    if (tries := keys.get("retries", Annotated[int, Field(ge=0)])) is not None:
        values["retries"] = min(max(tries - 1, 0), MOST_RETRIES)
        if tries - 1 > MOST_RETRIES:
            keys.note("retries", f"is capped at {MOST_RETRIES + 1}; the daemon never stops trying")
    keys.no_effect("wait_time", "the pause between tries grows by itself, and the daemon never stops trying")
    return values | _connection(keys, "hosts", hosts, "ssl_verification")


def _secret(keys: Keys) -> Values:
    if "token_secret" not in keys:
        if "pass" not in keys:
            raise keys.error("pass", "is required, unless token_id and token_secret are given")
        keys.no_effect("token_id", "there is no token_secret, so the password is used")
        return {"password": keys.get("pass", str)}
    if "pass" in keys:
        raise keys.error("pass", "cannot go with token_secret; keep only one way to log in")
    if {"@", "!"} & set(keys.require("token_id", str)):
        raise keys.error("token_id", "should be the token's own name, without USER@REALM!")
    return {"token_id": keys.get("token_id", str), "token_secret": keys.get("token_secret", str)}


def _connection(keys: Keys, hosts_key: str, hosts: Iterable[str], verify_key: str) -> Values:
    verify, bundle = keys.get(verify_key, Switch, True), os.environ.get(CA_VARIABLE)
    return {
        "hosts": keys.checked(hosts_key, Hosts, list(hosts)),
        "timeout": keys.get("timeout", Seconds, 10),
        "verify_tls": verify,
        "ca_file": Path(bundle).absolute() if verify and bundle else None,
    }


def _bracketed(host: str) -> str:
    with suppress(ValueError):
        return f"[{IPv6Address(host)}]"
    return host


def _with_port_split_off(host: str) -> str:
    """In YAML, the last group of a bare IPv6 address is the port if it is a number."""
    address, _, port = host.rpartition(":")
    if port.isdecimal() and _bracketed(address) != address:
        return f"{_bracketed(address)}:{port}"
    return _bracketed(host)
