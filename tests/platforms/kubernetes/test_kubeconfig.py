"""Which cluster and user the flags and a kubeconfig lead to, and what is said of a bad file."""

import json
import os

import pytest
import yaml

from tests.platforms.kubernetes.doorman import kubeconfig, running_doorman
from tests.support.command import trimtab_in_process

SECRET = "s3cret-t0ken"


@pytest.fixture
def file(doorman, tmp_path):
    document = kubeconfig(doorman.cluster, staging={"token": SECRET}, production={"token": "other"})
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(document))
    return path


def snapshot(*flags, **options):
    return trimtab_in_process("snapshot", *flags, **options)


def test_the_flags_need_no_config_file(doorman, file):
    snapshot("--kubeconfig", file)
    assert set(doorman.tokens) == {SECRET}
    doorman.seen.clear()
    snapshot("--kubeconfig", file, "--context", "production")
    assert set(doorman.tokens) == {"other"}


def test_a_context_alone_is_looked_for_in_the_home_folder(doorman, file, tmp_path):
    assert "there is no kubeconfig at" in snapshot("--context", "production", expect=2).stderr
    (tmp_path / ".kube").mkdir()
    file.rename(tmp_path / ".kube" / "config")
    snapshot("--context", "production")
    assert set(doorman.tokens) == {"other"}


def test_the_files_of_the_variable_are_merged_and_the_first_wins(doorman, file, tmp_path):
    (folder := tmp_path / "team").mkdir()
    (folder / "token").write_text("first\n")
    users = [{"name": "production", "user": {"tokenFile": "token"}}]
    (folder / "users").write_text(json.dumps({"users": users}))
    (tmp_path / "empty").touch()
    files = os.pathsep.join(map(str, (tmp_path / "absent", tmp_path / "empty", folder / "users", file)))
    snapshot("--context", "production", env={"KUBECONFIG": files})
    assert set(doorman.tokens) == {"first"}


@pytest.mark.parametrize("flags", [("--context", ""), ("--kubeconfig", "")])
def test_an_unset_variable_in_a_flag_picks_no_cluster(doorman, file, flags):
    snapshot(*flags, env={"KUBECONFIG": str(file)}, expect=2)
    assert doorman.seen == []


def test_a_config_finds_its_kubeconfig_beside_it_and_a_flag_overrides_its_context(doorman, file):
    (config := file.with_name("own.yaml")).write_text(
        "kubernetes: {kubeconfig: kubeconfig, context: staging}"
    )
    snapshot("-c", config, "--context", "production")
    assert set(doorman.tokens) == {"other"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(doorman, file, encoding):
    file.write_text(file.read_text(), encoding, newline="\r\n")
    snapshot("--kubeconfig", file)
    assert set(doorman.tokens) == {SECRET}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (f"token: {SECRET}", f"token: [{SECRET}", "not valid YAML"),
        (f"token: {SECRET}", f"token: !{SECRET} x", "needs quotes"),
        (f"token: {SECRET}", "token: 2026-99-99", "needs quotes"),
        ("kind: Config", "current-context: production", "'current-context' is already set"),
        (f"token: {SECRET}", "tokenFile: absent", "absent"),
        (f"token: {SECRET}", "auth-provider: {name: azure}", "use an exec plugin"),
        (f"token: {SECRET}", f"auth-provider: {SECRET}", "is malformed"),
        ("current-context: staging", "", "choose one with --context"),
        ("current-context: staging", "current-context: stagin", "has no context 'stagin'"),
        ("user: staging", "user: nobody", "has no user 'nobody'"),
        ("server: https://", "server: ", "needs a server"),
        ("server: ", "insecure-skip-tls-verify: 'false'\n    server: ", "should be true or false"),
        ("users:", "users: 3\nothers:", "users: should be a list"),
        ("kind: Config", "kind: " + "[" * 5000, "nested deeper than the limit"),
        ("kind: Config", "#" * 2**22, "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_cause_and_without_its_secrets(doorman, file, old, new, cause):
    file.write_text(file.read_text().replace(old, new))
    said = snapshot("--kubeconfig", file, expect=2).stderr
    assert cause in said
    assert SECRET not in said
    assert doorman.seen == []


def test_what_is_no_kubeconfig_is_named(file):
    assert "cannot be read" in snapshot("--kubeconfig", file.parent, expect=2).stderr
    file.write_text(SECRET)
    assert "is not a kubeconfig" in snapshot("--kubeconfig", file, expect=2).stderr


def test_a_rejected_token_is_not_quoted(doorman, file):
    doorman.revoked.add(SECRET)
    said = snapshot("--kubeconfig", file, expect=1).stderr
    assert "the login of context staging was rejected" in said
    assert SECRET not in said


def test_a_server_with_another_certificate_gets_no_token_unless_the_file_says_so(doorman, file):
    with running_doorman() as stranger:
        file.write_text(file.read_text().replace(doorman.url, stranger.url))
        assert "certificate is not one that" in snapshot("--kubeconfig", file, expect=1).stderr
        assert stranger.seen == []
        cluster = {"server": stranger.url, "insecure-skip-tls-verify": True}
        file.write_text(json.dumps(kubeconfig(cluster, staging={"token": SECRET})))
        snapshot("--kubeconfig", file)
        assert set(stranger.tokens) == {SECRET}


def test_no_token_is_sent_over_plain_http(file):
    with running_doorman(secure=False) as proxy:
        file.write_text(json.dumps(kubeconfig({"server": proxy.url}, staging={"token": SECRET})))
        snapshot("--kubeconfig", file)
        assert set(proxy.tokens) == {""}
