"""The command `larmor`, which `python -m larmor` also runs."""

import signal
import sys

from . import _core
from ._devices import load_nvrtc


def main() -> int:
    """Runs the command with this process's arguments, and returns its exit status."""
    # Python's handler would only act once the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    load_nvrtc()
    return 0 if _core.command(["larmor", *sys.argv[1:]]) else 1


if __name__ == "__main__":
    sys.exit(main())
