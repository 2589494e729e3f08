"""Passes on a cluster process's standard error, with JAX's last words put into one line.

When a process of the cluster is lost, JAX aborts the others from C++ with a page of logs and a
stack trace. No Python code gets to run in them, so only another process can say it plainly.
"""

import re
import sys

_CLUSTER_FAILURE = re.compile(rb"[EF]\d{4} [\d:. ]+ (coordination_service\w*\.cc|client\.h):")
_EXPLANATION = (
    b"hingejax: another process of the cluster died or cannot be reached. "
    b"Finished fits are kept: start every process again to go on.\n"
)


def relay() -> None:
    failed = False
    for line in sys.stdin.buffer:
        if not failed:
            failed = bool(_CLUSTER_FAILURE.match(line))
            sys.stderr.buffer.write(_EXPLANATION if failed else line)
            sys.stderr.buffer.flush()


if __name__ == "__main__":
    relay()
