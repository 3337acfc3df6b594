"""The `rulec` process. These settings are the whole process's, so the library leaves them alone."""

import gc
import os


def run() -> None:
    gc.set_threshold(200_000)  # Imports and searches make many objects and few cycles.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, and rulec never uses them.
    from rulec.cli import main

    try:
        main(prog_name="rulec")
    finally:
        gc.freeze()  # Spares the collections at exit.


if __name__ == "__main__":
    run()
