"""Sharing a busy machine, or a small part of a large one."""

import os
import re
import subprocess
import sys

import pytest

from kgtutor import threads
from kgtutor.paths import book_folder

OPENMP = ("OMP_NUM_THREADS", "OMP_WAIT_POLICY")


@pytest.mark.parametrize(
    ("files", "given", "wanted"),
    [
        ({}, {}, None),
        ({"cpu.max": "max 100000"}, {}, None),
        ({"cpu.max": "250000 100000"}, {}, "2"),
        ({"cpu.max": "50000 100000"}, {}, "1"),
        ({"cpu.max": "9900000 100000"}, {}, None),
        ({"hub/cpu.max": "300000 100000", "hub/ada/cpu.max": "max 100000"}, {}, "3"),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, {}, "4"),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, None),
        ({}, {"CPU_LIMIT": "1.0"}, "1"),
        ({}, {"CPU_LIMIT": "500m"}, None),
        ({"cpu.max": "100000 100000"}, {"OMP_NUM_THREADS": "8"}, "8"),
        ({"cpu.max": "100000 100000"}, {"MKL_NUM_THREADS": "8"}, None),
    ],
)
def test_threads_follow_the_quota_unless_chosen(files, given, wanted, tmp_path, monkeypatch):
    for name, text in (files | {"membership": "0::/hub/ada\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(threads, "CGROUPS", tmp_path)
    monkeypatch.setattr(threads, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    threads.share_cores(environment := dict(given))
    assert environment.get("OMP_NUM_THREADS") == wanted


@pytest.mark.parametrize("given", [{"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "9"}])
def test_the_user_s_way_of_waiting_stands(given):
    threads.share_cores(environment := dict(given))
    assert environment.get("OMP_WAIT_POLICY") == given.get("OMP_WAIT_POLICY")


@pytest.mark.skipif(sys.platform != "linux", reason="reads the report of GNU's OpenMP")
def test_the_settings_reach_pytorch_in_a_command():
    environment = {name: value for name, value in os.environ.items() if name not in OPENMP}
    environment |= {"OMP_DISPLAY_ENV": "verbose", "CPU_LIMIT": "1"}
    command = [sys.executable, "-m", "kgtutor", "doctor", "--device", "abacus"]
    report = subprocess.run(command, env=environment, capture_output=True, text=True).stderr
    assert "GOMP_SPINCOUNT = '0'" in report and "OMP_NUM_THREADS = '1'" in report


@pytest.mark.parametrize(
    "chapter", sorted(book_folder("chapters").glob("*.py")), ids=lambda x: x.stem
)
def test_a_chapter_imports_kgtutor_before_pytorch(chapter):
    imported = re.findall(r"(?m)^(?:import|from) (torch|kgtutor)\b", chapter.read_text("utf-8"))
    assert imported[0] == "kgtutor"
