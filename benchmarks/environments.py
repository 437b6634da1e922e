"""Installs each outside program by name, apart from trimtab, and runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
WORK = HERE.parent / ".peers"
PACKAGES = {
    "scipy": "scipy",
    "proxlb": "proxlb==2.3.0",
    "proxlb-solver": "proxlb-solver==0.1.1",
    "rebalancer": "rebalancer==1.0.4",
}
RELEASE, RELEASE_COMMIT = "0.1.0", "b8dab47"


def python_with(name: str) -> Path:
    """Rebalancer needs Python 3.12 or later, which PEER_PYTHON can name."""
    home = WORK / PACKAGES[name].replace("==", "-")
    python, ready = home / "bin" / "python", home / ".ready"
    if not ready.exists():
        subprocess.run(
            [os.environ.get("PEER_PYTHON") or sys.executable, "-m", "venv", "--clear", home], check=True
        )
        subprocess.run([python, "-m", "pip", "install", "--quiet", PACKAGES[name]], check=True, timeout=1800)
        ready.touch()
    return python


def released_source() -> Path:
    """The last release, from this checkout's history, to put on PYTHONPATH."""
    home = WORK / f"trimtab-{RELEASE}"
    if not (home / "src").exists():
        home.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(
            ["git", "archive", RELEASE_COMMIT, "src"], cwd=HERE.parent, timeout=60
        )
        subprocess.run(["tar", "-x", "-C", home], input=archive, check=True, timeout=60)
        subprocess.run([sys.executable, "-m", "compileall", "-q", home], check=True, timeout=300)
    return home / "src"


def json_from(*command: object, timeout: float = 900) -> Any:
    result = subprocess.run([str(part) for part in command], capture_output=True, check=True, timeout=timeout)
    return json.loads(result.stdout)
