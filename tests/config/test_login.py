import pytest


def proxmox(*lines):
    return "proxmox:\n" + "".join(f"  {line}\n" for line in ("hosts: pve1", *lines))


@pytest.mark.parametrize(
    "text", ["0123", "1e3", "no", "true", "1_000", "12:30", "0x1F", "1.50", "2024-01-01", "="]
)
def test_a_password_that_looks_like_something_else_keeps_its_text(load, text):
    assert load(proxmox("user: root@pam", f"password: {text}")).proxmox.password.get_secret_value() == text


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n", b"\n  \n"])
@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_a_secret_file_is_found_beside_the_config_and_loses_its_line_end(load, tmp_path, start, ending):
    (tmp_path / "secret").write_bytes(start + " pass wörd ".encode() + ending)
    settings = load(proxmox("user: root@pam", "password_file: secret"))
    assert settings.proxmox.password.get_secret_value() == " pass wörd "
    assert "wörd" not in repr(settings) + settings.model_dump_json()


def test_a_secret_comes_from_the_environment(load, monkeypatch):
    monkeypatch.setenv("PVE_TOKEN", "abc-123\n")
    settings = load(proxmox("user: bot@pve", "token_id: t", "token_secret_env: PVE_TOKEN"))
    assert settings.proxmox.token_secret.get_secret_value() == "abc-123"


@pytest.mark.parametrize(
    "lines",
    [
        ["user: bot@pve", "token_id: night"],
        ["token_id: bot@pve!night"],
        ["user: bot@pve!night"],
        ["user: bot@pve", "token_id: bot@pve!night"],
        ["user: bot@pve!night", "token_id: night"],
    ],
)
def test_a_token_may_be_named_as_proxmox_shows_it(load, lines):
    login = load(proxmox(*lines, "token_secret: s")).proxmox
    assert (login.user, login.token_id) == ("bot@pve", "night")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        (["user: a@pve"], "proxmox: needs a secret"),
        (["user: a@pve", "password:"], "proxmox: needs a secret"),
        (["user: a@pve", "password: hunter2", "password_env: X"], "has password and password_env"),
        (["user: a@pve", "password: hunter2", "token_id: t", "token_secret: hunter2"], "only one way"),
        (["user: a@pve", "token_secret: hunter2"], "needs token_id"),
        (["user: a@pve", "token_id: t", "password: hunter2"], "goes under token_secret"),
        (["user: a@pve", "token_id: b@pve!t", "token_secret: hunter2"], "disagree"),
        (["token_id: a@pve!t=hunter2", "token_secret: hunter2"], "proxmox.token_id: should be"),
        (["user: root", "password: hunter2"], "proxmox.user: should be NAME@REALM"),
        (["user: a@pve", "password_env: hunter2"], "proxmox.password_env: the environment variable"),
        (["user: a@pve", "password_file: hunter2"], "proxmox.password_file: cannot be read"),
        (["user: a@pve", "password: [hunter2]"], "proxmox.password: should be"),
        (["user: a@pve!t", 'token_secret: "hunter2\\nmore"'], "proxmox.token_secret: should hold"),
        (["user: a@pve", "password: hunter2", "ca_file: gone.pem"], "proxmox.ca_file: there is no file"),
        (["user: a@pve", "password: hunter2", "fingerprints: AB:CD"], "fingerprints[0]: should be a SHA-256"),
        (["user: a@pve", "pasword_file: hunter2"], "did you mean 'password_file'?"),
    ],
)
def test_a_wrong_login_is_explained_without_its_secret(refusal, lines, said):
    message = refusal(proxmox(*lines))
    assert said in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("content", "said"), [(b"\n", "is empty"), (b"\xff\xfea\0", "UTF-8"), (b"a" * 5000, "limit")]
)
def test_an_unusable_secret_file_is_refused(refusal, tmp_path, content, said):
    (tmp_path / "secret").write_bytes(content)
    assert said in refusal(proxmox("user: a@pve", "password_file: secret"))


@pytest.mark.parametrize(
    "value",
    [
        "*hunter2",
        "!hunter2",
        "!!hunter2",
        "@hunter2",
        "a: hunter2",
        '"hunter2',
        '"\\hunter2"',
        "{hunter2}",
        "|hunter2",
    ],
)
def test_a_syntax_error_names_the_line_and_never_quotes_it(refusal, value):
    message = refusal(proxmox("user: a@pve", f"password: {value}").rstrip())
    assert message.startswith("line 4: ")
    assert "hunter2" not in message


def test_a_comma_in_an_unquoted_password_neither_cuts_nor_shows_it(refusal):
    message = refusal("proxmox: {hosts: a, user: a@pve, password: abc,hunter2}")
    assert "quotes" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("written", "host"),
    [
        ("pve1", "pve1"),
        ("10.0.0.1:443", "10.0.0.1:443"),
        ("[::1]:8006", "[::1]:8006"),
        ("https://a:8006/#v1:0", "a:8006"),
    ],
)
def test_a_host_may_be_written_as_a_browser_shows_it(load, written, host):
    assert load(f"proxmox: {{hosts: '{written}', user: a@pve, password: x}}").proxmox.hosts == (host,)


@pytest.mark.parametrize(
    "written", ["http://a", "a:port", "a:99999", "a b", "a/api", "root:hunter2@a", "[::1"]
)
def test_a_host_that_cannot_be_one_is_refused(refusal, written):
    message = refusal(f"proxmox: {{hosts: ['{written}'], user: a@pve, password: x}}")
    assert message.startswith("proxmox.hosts[0]: should be HOST")
    assert "hunter2" not in message
