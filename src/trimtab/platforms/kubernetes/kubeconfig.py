"""Finds one context's cluster and user. Errors never quote the file, which holds secrets."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yaml import YAMLError
from yaml.constructor import SafeConstructor

from trimtab.config.files import read_bounded
from trimtab.config.yaml_text import compose_yaml
from trimtab.model.errors import InputError
from trimtab.model.wording import listed, suggestion

MAX_BYTES = 4 * 2**20
FILE_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

SECRET_KEYS = ("token", "password", "client-key-data", "auth-provider")
Documents = Mapping[Path, dict[str, Any]]
_first_seen: dict[tuple[Path, ...], str] = {}  # the current context, by its files


@dataclass(frozen=True, slots=True, repr=False)
class KubeContext:
    """One context of a kubeconfig, with its cluster and user."""

    name: str
    namespace: str
    cluster: dict[str, Any]
    user: dict[str, Any]
    file: Path | None = None  # the one that has the user
    cluster_name: str = ""

    @property
    def address(self) -> str:
        """Its server, without any password."""
        return re.sub(r"//[^/]*@", "//", str(self.cluster["server"]))

    @property
    def folder(self) -> str:
        """A plugin's relative path starts there."""
        return str(self.file.parent) if self.file else ""

    @property
    def secret_files(self) -> dict[Path, bool]:
        """Each with whether it holds nothing else."""
        files = {Path(self.user[key]): True for key in ("client-key", "tokenFile") if key in self.user}
        return files | {self.file: False} if self.file and self.user.keys() & SECRET_KEYS else files


def chosen_context(file: Path | None, name: str | None) -> KubeContext:
    """Without a file, `name` is looked for where kubectl looks."""
    documents = {path: _document(path) for path in ([file] if file else _usual_files())}
    source = listed(map(str, documents))
    name = name or _current(documents)
    if not name:
        raise InputError(f"{source}: has no current-context; choose one with --context")
    context, _ = _entry(documents, "context", str(name))
    cluster, _ = _entry(documents, "cluster", str(context.get("cluster")))
    user, found_in = _entry(documents, "user", str(context["user"])) if context.get("user") else ({}, None)
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise InputError(f"{source}: the cluster of context {name} needs a server, such as https://HOST:6443")
    if cluster.get("insecure-skip-tls-verify", True) is not True:  # "false" in quotes would count as true
        raise InputError(f"{source}: insecure-skip-tls-verify: should be true or false, without quotes")
    return KubeContext(
        str(name),
        str(context.get("namespace") or "default"),
        cluster,
        user,
        found_in,
        str(context.get("cluster")),
    )


def current_context() -> str | None:
    """The one that kubectl would use. None if there is no kubeconfig where it looks."""
    if not (documents := {path: _document(path) for path in filter(os.path.exists, usual_paths())}):
        return None
    if not (name := _current(documents)):
        raise InputError(f"{listed(map(str, documents))}: has no current-context; choose one with --context")
    return name


def usual_paths() -> list[Path]:
    written = (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return [Path(os.path.expanduser(path)) for path in written if path]  # noqa: PTH111 (a user may have no home)


def sign_of_cluster() -> str | None:
    """What says that there is a cluster, whether or not it leads to one. `KUBECONFIG=/dev/null` denies it."""
    if os.environ.get("KUBECONFIG"):
        return None if all(path.is_relative_to(os.devnull) for path in usual_paths()) else "$KUBECONFIG"
    if os.environ.get("KUBERNETES_SERVICE_HOST"):
        return "$KUBERNETES_SERVICE_HOST"
    (path,) = usual_paths()
    try:
        path.lstat()
    except OSError as error:  # in a folder that may not be entered, there may be one
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return None
    return str(path)


def _current(documents: Documents) -> str:
    """As this process first saw it: `kubectl config use-context` must not turn it to another cluster."""
    name = next(filter(None, (document.get("current-context") for document in documents.values())), "")
    files = tuple(documents)
    return _first_seen.setdefault(files, str(name)) if name else _first_seen.get(files, "")


def _usual_files() -> list[Path]:
    paths = usual_paths()
    if not (found := [path for path in paths if path.exists()]):
        raise InputError(f"there is no kubeconfig at {listed(map(str, paths), 'or')}; give --kubeconfig")
    return found


def _document(path: Path) -> dict[str, Any]:
    repeats: list[str] = []
    node = compose_yaml(read_bounded(path, MAX_BYTES, str(path)), str(path), repeats)
    if repeats:  # as in two files joined with cat, where there is no telling which cluster is meant
        raise InputError(f"{path}: {repeats[0]}")
    try:
        document = SafeConstructor().construct_document(node) if node else {}
    except (YAMLError, ValueError, KeyError, AttributeError):
        raise InputError(f"{path}: has a value that needs quotes") from None
    if not isinstance(document, dict):
        raise InputError(f"{path}: is not a kubeconfig, which has clusters, contexts and users")
    return document


def _entry(documents: Documents, kind: str, name: str) -> tuple[dict[str, Any], Path]:
    """The first of that name, with its paths made absolute, and its file."""
    known = []
    for path, document in documents.items():
        entries = document.get(f"{kind}s") or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{path}: {kind}s: should be a list of entries, each with a name")
        for entry in entries:
            known.append(str(entry.get("name")))
            if known[-1] == name and isinstance(body := entry.get(kind) or {}, dict):
                folder = path.absolute().parent
                files = {key: str(folder / str(body[key])) for key in FILE_KEYS if body.get(key)}
                return {key: value for key, value in body.items() if value} | files, path.absolute()
    raise InputError(f"{listed(map(str, documents))}: has no {kind} '{name}'{suggestion(name, known)}")
