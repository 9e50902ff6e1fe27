"""Headless Chromium, and a JupyterLab for it to visit."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import Request, urlopen

import psutil
import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
PATIENCE = 240_000  # ms; on one slow core, chapter 00 takes over a minute


@contextmanager
def chromium_page(width=1280, height=1000):
    """A page that can reach files and loopback only. `page.problems` lists the addresses that it
    was refused, and its scripts' errors."""
    path = next(filter(None, map(shutil.which, NAMES)), None)
    if not path:
        pytest.skip(f"needs a browser on PATH: {', '.join(NAMES)}")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]
        page = driver.chromium.launch(executable_path=path, args=flags).new_page(
            viewport={"width": width, "height": height}
        )
        page.set_default_timeout(PATIENCE)
        playwright.expect.set_options(timeout=PATIENCE)
        page.problems = []

        def refuse(route):
            page.problems.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(("file:", "http://127.0.0.1:")), refuse)
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        yield page


@contextmanager
def jupyterlab(book, home):
    """Run `kgtutor lab`, with its settings in `home`. Yields its address and its token."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = psutil.Popen(
        [sys.executable, "-m", "kgtutor", "lab", book, *options],
        env=os.environ | {name: str(home / name) for name in places} | {"KGTUTOR_STRICT": ""},
        stdin=subprocess.DEVNULL,
    )
    try:
        yield wait_until_up(server, home / "JUPYTER_RUNTIME_DIR")
    finally:
        for process in [*server.children(recursive=True), server] if server.poll() is None else []:
            process.kill()
        server.wait()


def wait_until_up(server, runtime):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        try:
            about = json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())
            token = {"Authorization": f"token {about['token']}"}
            urlopen(Request(f"{about['url']}api/status", headers=token), timeout=30).close()
            return about["url"], about["token"]
        except (StopIteration, ValueError, OSError):
            time.sleep(0.3)
    raise AssertionError("JupyterLab did not start")


def configure(home, plugin, **settings):
    path = home / "JUPYTER_CONFIG_DIR/lab/user-settings/@jupyterlab" / plugin
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".jupyterlab-settings").write_text(json.dumps(settings))
