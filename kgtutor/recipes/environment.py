"""The hardware, versions and commit that a record was made with."""

import os
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import torch

from kgtutor import __version__
from kgtutor.models.fast.kernels import has_native_bf16
from kgtutor.paths import PACKAGE


def processor(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    listing = Path("/proc/cpuinfo")  # on Linux, `platform` knows only the architecture
    found = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return found[1] if found else platform.processor() or platform.machine()


def commit() -> str | None:
    if not (PACKAGE.parent / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.check_output(command, cwd=PACKAGE, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None


def environment(device: torch.device) -> dict[str, Any]:
    return {
        "device": device.type,
        "hardware": {
            "processor": processor(device),
            "cores": os.cpu_count(),
            "threads": torch.get_num_threads(),
            "bf16": has_native_bf16(device),
            "system": platform.system(),
        },
        "versions": {
            "kgtutor": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
        },
        "commit": commit(),
    }
