"""A real `tagma ui`, and Chromium to look at it."""

import contextlib
import subprocess
import sys
from typing import NamedTuple

from playwright.sync_api import expect, sync_playwright

from .lab import QUIET, chromium

TAGMA = [sys.executable, "-m", "tagma_nb"]


class Served(NamedTuple):
    url: str
    token: str
    process: subprocess.Popen

    def link(self, address="/"):
        return f"{self.url}{address}?token={self.token}"


def tagma(workdir, *words):
    """Runs a command as a terminal with no prompt would."""
    return subprocess.run([*TAGMA, *words], cwd=workdir, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@contextlib.contextmanager
def running_console(workdir, *options):
    command = [*TAGMA, "ui", "--port", "0", "--workdir", str(workdir), *options]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = next(line for line in process.stdout if "token=" in line)
            yield Served(*link.strip().split("/?token="), process)
        finally:
            process.terminate()
            process.wait(30)


@contextlib.contextmanager
def running_browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
        yield browser
        browser.close()
