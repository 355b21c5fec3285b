"""The xferplan command."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # `xferplan run` passes on its signal dispositions and environment, so undo Python's changes: it ignores
    # these signals and may set LC_CTYPE.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    entries = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    environment = {name: value for name, _, value in entries if name}
    os.execve(Path(__file__).parent / "bin/xferplan", ["xferplan", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
