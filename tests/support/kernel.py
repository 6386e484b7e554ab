"""A real kernel, and a client that plays the part of a browser."""

import contextlib
import os
import sys
import time
from pathlib import Path

import zmq
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

HOSTS = Path(__file__).parents[2] / ".tools" / "hosts"
WIDGET = "application/vnd.jupyter.widget-view+json"


class Kernel:
    def __init__(self, manager, client, folder):
        self.manager, self.client, self.folder = manager, client, folder
        self.messages, self.replies = [], {}

    def send(self, code, *, attended=True, cell_id=None):
        content = {"code": code, "silent": False, "store_history": True, "allow_stdin": attended, "stop_on_error": True}
        message = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id} if cell_id else {})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, [str(each["content"])[:300] for each in self.messages[-6:]]
            self.receive()
        return found

    def receive(self):
        poller = zmq.Poller()
        for channel in (self.client.iopub_channel, self.client.shell_channel):
            poller.register(channel.socket, zmq.POLLIN)
        poller.poll(20)
        while self.client.iopub_channel.msg_ready():
            self.messages.append(self.client.get_iopub_msg())
        while self.client.shell_channel.msg_ready():
            reply = self.client.get_shell_msg()
            self.replies[reply["parent_header"]["msg_id"]] = reply["content"]

    def finish(self, cell):
        def is_idle():
            return any(each["execution_state"] == "idle" for each in self.of(cell, "status"))

        return self.until(lambda: cell in self.replies and is_idle() and self.replies[cell])

    def run(self, code, **options):
        """Run a cell that must succeed, and give what it printed."""
        cell = self.send(code, **options)
        reply = self.finish(cell)
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", [str(reply)]))
        return self.printed(cell)

    def error(self, code, **options):
        reply = self.finish(self.send(code, **options))
        assert reply["status"] == "error"
        time.sleep(0.1)  # For a moment after an error, the kernel drops the cells that it is sent.
        return reply

    def of(self, cell, kind):
        return [
            each["content"]
            for each in self.messages
            if each["msg_type"] == kind and each["parent_header"].get("msg_id") == cell
        ]

    def printed(self, cell):
        return "".join(each["text"] for each in self.of(cell, "stream"))

    def displays(self, cell):
        """Without the copy of a graph that only an export shows."""
        return [each for each in self.of(cell, "display_data") if "text/latex" not in each["data"]]

    def shown(self, cell):
        """The cell's last display, as it now stands."""
        display = self.displays(cell)[-1]
        updates = [each["content"] for each in self.messages if each["msg_type"] == "update_display_data"]
        return [display, *(each for each in updates if each["transient"] == display.get("transient"))][-1]["data"]

    def widget(self, cell):
        found = self.until(
            lambda: [each["data"][WIDGET] for each in self.of(cell, "display_data") if WIDGET in each["data"]]
        )
        return found[-1]["model_id"]

    def frames(self, widget):
        sent = [each["content"] for each in self.messages if each["msg_type"] in ("comm_open", "comm_msg")]
        data = [each["data"] for each in sent if each["comm_id"] == widget]
        return [each.get("content") or each.get("state", {}).get("snapshot", {}) for each in data]

    def cards(self, widget, count=1):
        def open_now():
            cards = next((frame["gates"]["cards"] for frame in reversed(self.frames(widget)) if "gates" in frame), [])
            return len(cards) == count and cards

        return self.until(open_now)

    def tell(self, widget, **message):
        content = {"comm_id": widget, "data": {"method": "custom", "content": message}}
        self.client.shell_channel.send(self.client.session.msg("comm_msg", content))

    def click(self, widget, outcome="approved", **more):
        self.tell(widget, do="decide", id=self.cards(widget)[0]["id"], outcome=outcome, **more)


@contextlib.contextmanager
def running_kernel(folder, *, python=sys.executable, load=True, env=None):
    address = {"ip": "127.0.0.1"} if sys.platform == "win32" else {"transport": "ipc", "ip": str(folder / ".k")}
    manager = KernelManager(connection_file=str(folder / ".kernel.json"), **address)
    manager._kernel_spec = KernelSpec(argv=[str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    env = os.environ | {"IPYTHONDIR": str(folder / ".ipython")} | (env or {})
    env.pop("PYTEST_CURRENT_TEST", None)  # ipykernel behaves differently when it sees this.
    manager.start_kernel(cwd=folder, env=env)
    client = manager.client()
    client.start_channels()
    try:
        client.wait_for_ready(90)
        kernel = Kernel(manager, client, folder)
        kernel.run("%load_ext tagma_nb" if load else "")
        yield kernel
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
