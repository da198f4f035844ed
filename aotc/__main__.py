"""The `aotc` program, as a process of its own."""

import gc


def run() -> None:
    # Most of a short command is imports, which make many objects and no garbage. Searching them
    # for cycles, then and again at exit, would add a fifth to its time.
    gc.set_threshold(200_000)
    from aotc.cli import main

    try:
        main(prog_name="aotc")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
