"""Sharing the processor. PyTorch reads these settings once, as it is imported."""

import math
import os
from collections.abc import Iterator, MutableMapping
from contextlib import suppress
from pathlib import Path

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def share_cores(environment: MutableMapping[str, str] = os.environ) -> None:
    """Fill in whichever of OpenMP's settings the user has not chosen."""
    # By default a thread spins while it waits, on a core that the awaited thread may need.
    if not {"GOMP_SPINCOUNT", "KMP_BLOCKTIME"} & environment.keys():
        environment.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # By default there is a thread for each of the host's cores, however few of them are ours.
    share = min(quotas(environment), default=math.inf)
    if share < (os.cpu_count() or 1) and "MKL_NUM_THREADS" not in environment:
        environment.setdefault("OMP_NUM_THREADS", str(max(1, int(share))))


def quotas(environment: MutableMapping[str, str]) -> Iterator[float]:
    """Each limit on this process, in cores: JupyterHub's, and those of Linux's control groups."""
    with suppress(KeyError, ValueError):
        yield float(environment["CPU_LIMIT"])
    with suppress(OSError, ValueError):  # version 1, where -1 means no limit
        files = (CGROUPS / "cpu" / f"cpu.cfs_{name}_us" for name in ("quota", "period"))
        quota, period = (int(file.read_text()) for file in files)
        yield quota / period if quota > 0 else math.inf
    with suppress(OSError):  # version 2, where any group above ours may set it
        group = Path(MEMBERSHIP.read_text().rpartition("0::/")[2].strip())
        for each in (group, *group.parents):
            with suppress(OSError, ValueError):
                quota, period = map(int, (CGROUPS / each / "cpu.max").read_text().split())
                yield quota / period
