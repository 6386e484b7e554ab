from collections import Counter

import pytest

from tagma_nb import resume
from tagma_nb.api.session import session


class Desk:
    """A notebook's functions, which count their calls and fail while their names are in `broken`."""

    def __init__(self, load, folder):
        self.load, self.folder = load, folder
        self.calls, self.broken, self.names = Counter(), set(), {}
        self.names["note"] = self.note

    def __reduce__(self):
        """It stands for the world outside, so counting a call or mending a fault is no edit."""
        return str, ("a desk",)

    def note(self, name):
        self.calls[name] += 1
        if name in self.broken:
            raise RuntimeError(f"{name} is broken")

    def define(self, code):
        exec(code, self.names)

    def run(self, text, **options):
        return self.load(text).run(namespace=self.names, **options)

    def resume(self, run, **options):
        """As after a restart: nothing of the run is in memory."""
        session.runs.clear()
        self.calls.clear()
        return resume(run.id, self.folder, namespace=self.names, **options)


@pytest.fixture
def desk(load, tmp_path):
    return Desk(load, tmp_path)
