"""The command's first moments."""

import gc
import os
import sys


def main() -> None:
    gc.set_threshold(20_000)  # Imports make many objects and no garbage.
    match [word for word in sys.argv[1:] if word != "--json"]:
        case ["replay", run] if not run.startswith("-") and not os.path.isdir(run):  # noqa: PTH112
            from symrepl._runner.worker.launchers import HeadStart

            HeadStart.give()
    from symrepl._cli import app

    try:
        app.main()
    finally:
        gc.freeze()  # Or Python would go through all that was imported once more as it ends.


if __name__ == "__main__":
    main()
