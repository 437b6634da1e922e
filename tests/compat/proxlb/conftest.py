import pytest

from tests.compat.proxlb.rig import Site
from trimtab.app.config import load_config
from trimtab.compat.proxlb import drop_in


@pytest.fixture(autouse=True)
def own_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(drop_in, "DEFAULT_PATHS", (tmp_path / "proxlb.yaml", tmp_path / "proxlb.conf"))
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
    import trimtab.cli.commands.apply
    import trimtab.cli.commands.drain  # so that these get the virtual clock too
    import trimtab.compat.proxlb.drop_in  # noqa: F401

    def site(*parts, nodes="a b c", **fields):
        return Site(monkeypatch, tmp_path / "proxlb.yaml", nodes, *parts, **fields)

    return site
