import pytest

from tests.proxlb.rig import Site
from trimtab.cli.proxlb import running
from trimtab.config.loader import load_config


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "DEFAULT_PATHS", (tmp_path / "proxlb.yaml", tmp_path / "proxlb.conf"))
    for name in ("REQUESTS_CA_BUNDLE", "JOURNAL_STREAM", "NOTIFY_SOCKET"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "site"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return read


@pytest.fixture
def site(tmp_path, monkeypatch):
    import trimtab.cli.acting  # noqa: F401 (so that it gets the virtual clock too)

    def site(*parts, nodes="a b c", **fields):
        return Site(monkeypatch, tmp_path / "proxlb.yaml", nodes, *parts, **fields)

    return site
