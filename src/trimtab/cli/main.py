"""The entry point, where every failure becomes a message and an exit code."""

import gc
import io
import os
import sys
import traceback
from contextvars import copy_context
from pathlib import Path

from trimtab.app.spool import end_spooling
from trimtab.cli.program import app
from trimtab.model.errors import InputError, TrimtabError

FAILED = 1
BAD_INPUT = 2
TYPER_INTERRUPTED = 130


def kubectl_plugin() -> None:
    """kubectl runs any program called kubectl-NAME for `kubectl NAME`."""
    from trimtab.text.voice import PLUGIN, PROGRAM

    context = copy_context()
    context.run(PROGRAM.set, PLUGIN)
    context.run(main, PLUGIN)


def main(program: str = "trimtab") -> None:
    # The search's matrices are small: more threads would only spin against the machine's other work.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A large cluster is millions of objects without cycles, which the collector would walk again and again.
    gc.set_threshold(20_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115 (for as long as the process lives)
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        copy_context().run(app, prog_name=program)  # what a command sets there ends with it
    except SystemExit as ending:
        if ending.code != TYPER_INTERRUPTED:
            raise
        _report("interrupted")
        sys.exit(FAILED)
    except TrimtabError as error:
        _report(str(error))
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except Exception as error:  # noqa: BLE001 (users never see a traceback)
        _report(_unexpected(error))
        sys.exit(FAILED)
    finally:
        end_spooling()


def _unexpected(error: Exception) -> str:
    """Leaves out the exception's own text, which a library may have built from a secret."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    frames = traceback.extract_tb(error.__traceback__)
    what = f"unexpected {type(error).__name__} at {Path(frames[-1].filename).name}:{frames[-1].lineno}"
    if os.environ.get("TRIMTAB_DEBUG"):
        return f"{what}\n{''.join(frames.format())}"
    return f"{what}; this is a bug in trimtab, and TRIMTAB_DEBUG=1 shows how it got there"


def _report(message: str) -> None:
    from trimtab.cli import output

    output.error(message)
