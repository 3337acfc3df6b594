"""The `rulec` process. These settings are the whole process's, so the library leaves them alone."""

import gc
import io
import os
import sys
import warnings


def _buffer_output() -> None:
    """Under PYTHONUNBUFFERED, Python drops whatever a short write leaves. A buffer retries it."""
    encoding, errors = getattr(sys.stdout, "encoding", None), getattr(sys.stdout, "errors", None)
    if sys.platform == "win32":  # A pipe or a file would get a code page that lacks most letters.
        encoding = "utf-8"
        if isinstance(sys.stderr, io.TextIOWrapper):
            sys.stderr.reconfigure(encoding=encoding, errors=sys.stderr.errors)
    sys.stdout = open(1, "w", encoding=encoding, errors=errors, closefd=False)  # noqa: SIM115


def run() -> None:
    gc.set_threshold(200_000)  # Imports and searches make many objects and few cycles.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, and rulec never uses them.
    warnings.filterwarnings("ignore", ".*joblib will operate in serial mode")  # Nothing to act on.
    from rulec.cli.main import main

    try:
        _buffer_output()
        main(prog_name="rulec")
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        print(f"Error: cannot write: {error.strerror or error}{where}", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would try again as it exits.
        sys.exit(2)
    finally:
        gc.freeze()  # Spares the collections at exit.


if __name__ == "__main__":
    run()
