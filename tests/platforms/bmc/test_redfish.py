"""What real services do and sushy-tools does not."""

import json

import pytest

from tests.platforms.proxmox.rig import Rig
from tests.support.stub_server import stub_server
from trimtab.model.errors import NotPermitted, PlatformError, Refused, Transient, Uncertain
from trimtab.platforms.http.transport import basic_login
from trimtab.simulation.server import Certificate

CERTIFICATE = Certificate()
TLS = CERTIFICATE.server_context()
PASSWORD = "pä55 w0rd"
ROOT, SYSTEMS, SYSTEM = "/redfish/v1/", "/redfish/v1/Systems/", "/redfish/v1/Systems/System.Embedded.1/"
TARGET = "/redfish/v1/Oem/Reset/"


class Service:
    def __init__(self, server):
        self.server, server.answer = server, self.answer
        self.action = {"target": TARGET}
        self.system = {"PowerState": "Off", "UUID": "1", "Actions": {"#ComputerSystem.Reset": self.action}}
        self.replies = {
            ROOT: (200, {"Systems": {"@odata.id": SYSTEMS}}),
            SYSTEMS: (200, {"Members": [{"@odata.id": SYSTEM}]}),
            SYSTEM: (200, self.system),
            TARGET: (204, ""),
        }

    def answer(self, request):
        reply = self.replies.get(request.path, (404, ""))
        return reply(request) if callable(reply) else reply

    def platform(self, **keys):
        host = {"wake": "redfish", "address": self.server.host, "user": "me", "password": PASSWORD}
        return Rig(power={"hosts": {"c": host | {"fingerprints": CERTIFICATE.fingerprint} | keys}}).platform

    @property
    def resets(self):
        return [json.loads(one.body)["ResetType"] for one in self.server.requests if one.method == "POST"]


@pytest.fixture
def service():
    with stub_server(None, TLS) as server:
        yield Service(server)


@pytest.mark.parametrize(
    ("state", "has_power"),
    [("Off", False), ("On", True), ("PoweringOff", True), ("PoweringOn", True), (None, None)],
)
def test_only_a_system_that_may_be_off_is_switched_on(service, state, has_power):
    service.system["PowerState"] = state
    assert service.platform().has_power("c") is has_power
    service.platform().wake("c")
    assert service.resets == ([] if has_power else ["On"])


@pytest.mark.parametrize(
    ("allowed", "sent"), [(["ForceOn", "ForceOff"], "ForceOn"), (["PushPowerButton"], "On")]
)
def test_the_button_is_never_pushed(service, allowed, sent):
    service.action["ResetType@Redfish.AllowableValues"] = allowed
    service.platform().wake("c")
    assert service.resets == [sent]


@pytest.mark.parametrize("status", [400, 409, 500])
def test_a_refusal_counts_only_if_the_system_stays_off(service, status):
    def came_on_meanwhile(_):
        service.system["PowerState"] = "On"
        return refusal

    refusal = status, {"error": {"message": "See below", "@Message.ExtendedInfo": [{"Message": "Not now"}]}}
    service.replies[TARGET] = refusal
    with pytest.raises(Uncertain if status == 500 else Refused, match="Not now"):
        service.platform().wake("c")
    service.replies[TARGET] = came_on_meanwhile
    service.platform().wake("c")
    assert service.resets == ["On", "On"]


def test_the_identity_changes_with_the_machine_behind_the_address(service):
    first = service.platform().probe("c").identity
    assert service.platform(password="new", system="System.Embedded.1").probe("c").identity == first
    service.system["UUID"] = "2"
    assert service.platform().probe("c").identity != first


def test_a_system_is_found_on_a_later_page_and_the_pages_end(service):
    service.replies[f"{SYSTEMS}?$skip=1"] = service.replies[SYSTEMS]
    first = {"Members": [{"@odata.id": f"{SYSTEMS}2"}], "Members@odata.nextLink": f"{SYSTEMS}?$skip=1"}
    service.replies[SYSTEMS] = 200, first
    assert service.platform(system="System.Embedded.1").has_power("c") is False
    first["Members@odata.nextLink"] = SYSTEMS
    with pytest.raises(Refused, match="pages"):
        service.platform().probe("c")


def test_the_login_goes_to_no_other_address(service):
    service.action["target"] = f"https://{service.server.host}{TARGET}"
    service.platform().wake("c")
    with stub_server(lambda _: (204, ""), TLS) as other:
        for start in ("https://", "//", f"https://{service.server.host}@"):
            service.action["target"] = f"{start}{other.host}{TARGET}"
            with pytest.raises(Refused, match="points elsewhere"):
                service.platform().wake("c")
        service.replies[SYSTEM] = 308, "", {"Location": f"https://{other.host}{SYSTEM}"}
        with pytest.raises(Refused, match="redirects"):
            service.platform().probe("c")
        assert (other.requests, service.resets) == ([], ["On"])


def test_a_certificate_that_is_not_trusted_gets_no_login(service):
    for fingerprints in ((), "00" * 32):
        with pytest.raises(Refused, match="certificate"):
            service.platform(fingerprints=fingerprints).probe("c")
    assert service.server.requests == []


def test_a_service_that_echoes_the_login_does_not_get_it_into_the_error(service):
    def echo(request):
        return 403, {"error": {"message": f"{request.headers['authorization']} means {PASSWORD}\x1b[2J"}}

    service.replies[SYSTEM] = echo
    with pytest.raises(NotPermitted, match=r"Basic \*\*\* means \*\*\*\[2J"):
        service.platform().probe("c")
    assert service.server.requests[-1].headers["authorization"] == basic_login("me", PASSWORD)


@pytest.mark.parametrize(
    ("path", "reply", "error"),
    [
        (ROOT, (200, "<html>Log in</html>"), Transient),
        (ROOT, (200, {"Systems": None}), Refused),
        (SYSTEMS, (200, {"Members": 3}), Refused),
        (SYSTEMS, (200, {"Members": [{"@odata.id": "https://["}]}), Refused),
        (SYSTEM, (200, {"PowerState": "On", "Actions": []}), Refused),
        (SYSTEM, (503, "busy"), Transient),
        (SYSTEM, None, Transient),
    ],
)
def test_a_reply_that_leads_to_no_reset_fails_the_probe(service, path, reply, error):
    service.replies[path] = reply
    with pytest.raises(PlatformError, match="controller of c") as raised:
        service.platform().probe("c")
    assert raised.type is error
