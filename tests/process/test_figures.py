"""The import hook that gives each task its own figures."""

import subprocess
import sys

SCRIPT = """
import sys
from tagma_nb.process import figures

class Spy:
    names = []
    def find_spec(self, name, *rest):
        self.names.append(name)

sys.meta_path.insert(0, Spy())
figures.separate_figures()
assert figures._hook in sys.meta_path and "matplotlib" not in sys.modules

import matplotlib.pyplot
from matplotlib._pylab_helpers import Gcf

figures.separate_figures()
assert isinstance(Gcf.figs, figures._FiguresByTask)
assert figures._hook not in sys.meta_path
assert "matplotlib.pyplot" in Spy.names
"""


def test_the_hook_removes_itself_without_skipping_the_next_finder():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
