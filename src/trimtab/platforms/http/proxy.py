"""Which proxy the environment names for an address, by kubectl's rules."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit
from urllib.request import getproxies_environment


def proxy_for(url: str) -> str | None:
    variables, address = getproxies_environment(), urlsplit(url)
    proxy = variables.get(address.scheme) or variables.get("all")
    host, port = address.hostname or "", address.port or (443 if address.scheme == "https" else 80)
    exempt = ["localhost", "127.0.0.0/8", "::1", *variables.get("no", "").lower().replace(",", " ").split()]
    if not proxy or any(_covers(entry, host, port) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    name = entry.removesuffix(f":{port}").lstrip("*.").strip("[]")
    return entry == "*" or host == name or host.endswith(f".{name}")
