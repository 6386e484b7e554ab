"""A real JupyterLab on loopback, and a notebook in it as Chromium shows it."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import nbformat
from playwright.sync_api import expect, sync_playwright

EXTENSION = Path(__file__).parents[2] / "labextension" / "built"
"""An editable install holds at best an old copy of the extension, and JUPYTER_PATH comes before that."""
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


class Lab:
    def __init__(self, root, url, token, browser, route):
        self.root, self.url, self.token, self.browser, self.route = root, url, token, browser, route

    @contextlib.contextmanager
    def notebook(self, *cells, width=1280, height=1100):
        """A new notebook in a folder of its own, whose first cell loads the extension."""
        folder = self.root / f"n{secrets.token_hex(4)}"
        folder.mkdir()
        document = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(each) for each in ("%load_ext tagma_nb", *cells)]
        )
        document.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(document, folder / "test.ipynb")
        with self.open(folder / "test.ipynb", width=width, height=height) as notebook:
            yield notebook

    @contextlib.contextmanager
    def open(self, file, **viewport):
        context = self.browser.new_context(viewport=viewport or {"width": 1280, "height": 1100})
        page = context.new_page()
        notebook = Notebook(page, file)
        page.on("request", lambda request: notebook.requests.append(request.url))
        page.on("pageerror", lambda error: notebook.errors.append(error.stack or str(error)))
        try:
            page.goto(f"{self.url}{self.route}/{file.relative_to(self.root)}?token={self.token}")
            notebook.wait_until_ready()
            yield notebook
        finally:
            context.close()
            for session in self.api("GET", "sessions"):
                self.api("DELETE", f"sessions/{session['id']}")

    def api(self, method, path):
        request = urllib.request.Request(
            f"{self.url}api/{path}", method=method, headers={"Authorization": f"token {self.token}"}
        )
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.loads(response.read() or "null")


class Notebook:
    def __init__(self, page, file):
        self.page, self.file, self.folder = page, file, file.parent
        self.requests, self.errors = [], []

    def wait_until_ready(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.connectionStatus === 'connected'",
            timeout=90_000,
        )
        self.page.evaluate(
            "async () => { await jupyterapp.restored; await jupyterapp.shell.currentWidget.sessionContext.session.kernel.info }"
        )

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run_cell(self, index):
        self.page.evaluate("index => { jupyterapp.shell.currentWidget.content.activeCellIndex = index }", index)
        self.command("notebook:run-cell")

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.file, as_version=4)

    def set_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def output(self, index):
        """Of one of the given cells, counting from 1."""
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-OutputArea").first

    def node(self, name):
        return self.page.locator(f'.tg-node[aria-label^="{name}:"]')

    def button(self, name):
        return self.page.locator(".tg").get_by_role("button", name=name, exact=True)


@contextlib.contextmanager
def running_lab(root, app="jupyterlab", route="doc/tree"):
    home = root / ".jupyter"
    for plugin, settings in SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    folders = {"JUPYTER_CONFIG_DIR": "config", "JUPYTER_DATA_DIR": "data", "JUPYTER_RUNTIME_DIR": "runtime"}
    folders |= {
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    token = secrets.token_hex(16)
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={token}"]
    options += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly", f"--ServerApp.root_dir={root}"]
    with (home / "server.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", app, *options],
            env=os.environ
            | {name: str(home / folder) for name, folder in folders.items()}
            | {"JUPYTER_PATH": str(EXTENSION)},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + 90
        while not (found := [each for each in home.glob("runtime/jpserver-*.json") if each.stat().st_size]):
            assert server.poll() is None and time.monotonic() < deadline, (home / "server.log").read_text()
            time.sleep(0.1)
        url = f"http://127.0.0.1:{json.loads(found[0].read_text())['port']}/"
        expect.set_options(timeout=30_000)
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium(), args=QUIET)
            yield Lab(root, url, token, browser, route)
            browser.close()
    finally:
        server.terminate()
        server.wait(30)


def chromium():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)
