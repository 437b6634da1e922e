"""The login at a host's controller."""

from trimtab.config.power import PASSWORD_KEYS, PowerSettings
from trimtab.config.secrets import read_secret
from trimtab.model.errors import InputError, NotPermitted
from trimtab.platforms.escape import one_line
from trimtab.platforms.http.transport import basic_login


class ControllerLogin:
    """Reads the password afresh, and keeps it out of what the controller says."""

    def __init__(self, settings: PowerSettings, node: str) -> None:
        host, source = settings.hosts[node], f"{settings.section_with(node, PASSWORD_KEYS)}.password"
        self.controller = f"the controller of {node} at {host.address}"
        try:
            secret = read_secret(host, "password", source)
        except InputError as error:
            raise NotPermitted(f"cannot log in to {self.controller}: {error}") from None
        self.user, self.password = host.user or "", secret.get_secret_value() if secret else ""
        if "\0" in self.password:
            raise NotPermitted(f"cannot log in to {self.controller}: {source}: holds a NUL character")
        self.basic = basic_login(self.user, self.password)

    def quoted(self, said: object) -> str:
        text = str(said).replace(self.basic.removeprefix("Basic "), "***")
        return one_line(text.replace(self.password, "***"))
