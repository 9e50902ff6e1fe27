"""Time each chapter as a reader runs it, and measure its kernel's peak memory.

    python benchmarks/chapters.py [--cores 1] [PREFIX...]

The limits are Binder's: 90 s on two cores, 180 s on one, and 1.5 GB.
"""

import argparse
import os
import sys
import tempfile
import time
from datetime import datetime

import nbformat
import psutil
from harness import PeakMemory
from nbclient import NotebookClient

from kgtutor.paths import book_folder

SECONDS = {1: 180, 2: 90}
MEGABYTES = 1500


def run(path):
    kernels = []

    def resident():
        try:
            return sum(kernel.memory_info().rss for kernel in kernels)
        except psutil.NoSuchProcess:
            return 0

    with tempfile.TemporaryDirectory() as folder, PeakMemory(resident, interval=0.05) as memory:
        client = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": folder}})
        client.on_notebook_start = lambda **_: kernels.append(
            psutil.Process(client.km.provisioner.pid)
        )
        started = time.perf_counter()
        client.execute()
        return time.perf_counter() - started, memory.peak / 1e6, max(widget_seconds(client.nb))


def widget_seconds(notebook):
    """How long each widget's cell took: one drawing, and any set-up that the cell has."""
    for cell in notebook.cells:
        if cell.cell_type == "code" and "viz.explore(" in cell.source:
            times = (cell.metadata.execution[f"iopub.status.{each}"] for each in ("busy", "idle"))
            start, end = map(datetime.fromisoformat, times)
            yield (end - start).total_seconds()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, choices=SECONDS, default=2)
    parser.add_argument("prefixes", nargs="*", default=[""])
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.cores)
    os.environ["KGTUTOR_STRICT"] = "claims"
    if hasattr(process := psutil.Process(), "cpu_affinity"):  # not on macOS
        process.cpu_affinity(process.cpu_affinity()[: options.cores])

    over = False
    for path in sorted(book_folder("chapters").glob("*.ipynb")):
        if path.name.startswith(tuple(options.prefixes)):
            seconds, megabytes, widget = run(path)
            fits = seconds <= SECONDS[options.cores] and megabytes <= MEGABYTES
            figures = f"{seconds:5.0f} s {megabytes:6.0f} MB {widget:5.2f} s a widget"
            print(f"{path.stem:28} {figures}{' OVER' * (not fits)}", flush=True)
            over |= not fits
    sys.exit(over)


if __name__ == "__main__":
    main()
