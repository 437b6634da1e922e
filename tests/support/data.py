"""Outside data that is not ours to ship, from the folder that TRIMTAB_DATA names."""

import json
import os
from pathlib import Path

import pytest


def data_path(name):
    """Skips the test without the folder. With it, a missing file is a failure."""
    folder = os.environ.get("TRIMTAB_DATA")
    if not folder:
        pytest.skip("TRIMTAB_DATA is not set")
    return Path(folder, name)


def data_json(name):
    return json.loads(data_path(name).read_bytes())
