"""Real servers on loopback, for the length of a test."""

import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import Route, expect, sync_playwright

from support.project import kill_tree


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get(url):
    with urllib.request.urlopen(url, timeout=20) as response:
        return response.read()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return outcome


@contextmanager
def serving(project, port, *command, probe=""):
    """Yields the address, and a function that kills the server early."""
    process = project.start(*command, stdout=subprocess.DEVNULL)
    address = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, f"{command} has exited"
        try:
            return get(address + probe) is not None
        except OSError:
            return False

    try:
        wait_until(answers)
        yield address, lambda: kill_tree(process)
    finally:
        if process.poll() is None:
            kill_tree(process)


def mlflow_server(project, folder, port):
    folder.mkdir(exist_ok=True)
    command = ["env", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false", "mlflow", "server"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{folder}/server.db"]
    return serving(project, port, *command, "--artifacts-destination", str(folder / "artifacts"))


@contextmanager
def answering(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def browser_page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=chromium).new_page()


class Network:
    """Fails or holds a page's requests. Make it before the page loads.

    Chromium lets a request through, or loses it, while interception is being switched on or off.
    So one route stays for the life of the page.
    """

    def __init__(self, page):
        self._page, self._next, self.asked = page, {}, []
        page.route("**/api/**", self._handle)

    def _handle(self, route):
        self.asked.append(url := route.request.url)
        part = next((part for part in self._next if part in url), None)
        self._next.pop(part, Route.continue_)(route)

    def fail_next(self, part):
        self._next[part] = Route.abort

    @contextmanager
    def holding_next(self, part):
        held = []
        self._next[part] = lambda route: held.append(route)
        yield
        wait_until(lambda: self._page.evaluate("null") or held)  # events arrive only during a call
        held[0].continue_()

    def count(self, part):
        return sum(part in url for url in self.asked)
