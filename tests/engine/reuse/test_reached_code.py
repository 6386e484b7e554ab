"""Code that a function reaches without naming it."""

import pandas
import polars
import pytest

PROGRAMS = {
    "docstring": 'class A:\n  "%d"\ndef a(): return int(A.__doc__)',
    "annotation": "from typing import Literal\nclass A:\n  x: Literal[%d]\ndef a(): return A.__annotations__['x'].__args__[0]",
    "subclass": "class A: pass\nclass B(A): n = %d\ndef a(): return A.__subclasses__()[0].n",
    "method": "pandas.DataFrame.mine = lambda self: %d\ndef a(): return pandas.DataFrame().mine()",
    "accessor": """
@pandas.api.extensions.register_series_accessor('mine')
class Mine:
    def __init__(self, series): pass
    def get(self): return %d
def a(): return pandas.Series([1]).mine.get()""",
    "namespace": """
@polars.api.register_dataframe_namespace('mine')
class Mine:
    def __init__(self, table): pass
    def get(self): return %d
def a(): return polars.DataFrame().mine.get()""",
    "chained assignment": "S = {'n': %d}\ndef a(): S['n'] = kept = S['n'] * 1; return kept",
}


@pytest.fixture(autouse=True)
def without_extensions():
    yield
    for kind in (pandas.DataFrame, pandas.Series, polars.DataFrame):
        if "mine" in vars(kind):
            del kind.mine
            kind._accessors.discard("mine")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("program", PROGRAMS)
def test_an_edit_of_it_is_seen(desk, program):
    desk.names |= {"pandas": pandas, "polars": polars}
    seen = []
    for number in (1, 1, 2):
        desk.define(PROGRAMS[program] % number)
        task = desk.run("tasks: [{id: a, python: a, cache: true}]")["a"]
        seen.append((task.value, task.reused))
    assert seen == [(1, False), (1, True), (2, False)]
