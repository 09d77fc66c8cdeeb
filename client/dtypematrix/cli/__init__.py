"""The dtypematrix command."""

import gc
import sys

from dtypematrix.cli import exits


def main() -> None:
    try:
        # Importing the commands takes long enough for a Ctrl-C to arrive.
        gc.disable()  # What is imported stays, so collecting it would only take time, both now and at the exit.
        from dtypematrix.cli.application import run_a_command

        gc.freeze()
        gc.enable()
        run_a_command()
    except KeyboardInterrupt:
        sys.exit(exits.INTERRUPTED)
