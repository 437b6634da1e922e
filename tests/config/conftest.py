import pytest

from trimtab.app.config import load_config
from trimtab.model.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "site.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path).settings

    return load


@pytest.fixture
def refusal(load, tmp_path):
    """The message for a bad config, less the file's name, with which each of its lines must start."""

    def refusal(content):
        with pytest.raises(InputError) as caught:
            load(content)
        prefix, lines = f"{tmp_path / 'site.yaml'}: ", str(caught.value).splitlines()
        assert all(line.startswith(prefix) for line in lines)
        return "\n".join(line.removeprefix(prefix) for line in lines)

    return refusal
