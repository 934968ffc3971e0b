"""`heddle` and `python -m heddle` become the real command, so its status and signals are theirs."""

import os
import signal
import sys

from heddle._files import COMMAND, parse_environment


def main() -> int:
    # Python ignores these two, and may have set LC_CTYPE. The program must inherit neither.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        with open("/proc/self/environ", "rb") as block:
            environment = parse_environment(block.read())
        os.execve(COMMAND, [COMMAND, *sys.argv[1:]], environment)
    except OSError as error:
        print(f"heddle: cannot start {COMMAND}: {error}; install Heddle again", file=sys.stderr)
        return 125


if __name__ == "__main__":
    sys.exit(main())
