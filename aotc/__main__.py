"""The entry point of the `aotc` command and of `python -m aotc`."""

import gc


def run() -> None:
    # A short command is mostly imports, which create many objects and no garbage. Scanning them for
    # cycles, during the run and again at exit, would add a fifth to its time.
    gc.set_threshold(200_000)
    from aotc.cli import main

    try:
        main(prog_name="aotc")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
