import errno
import os

import pytest


@pytest.mark.parametrize("code", [errno.EPERM, errno.EOPNOTSUPP])
def test_a_folder_that_refuses_chmod_works(run, monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(os, "fchmod", refuse)
    text = "tasks: [{id: a, command: seq 9000, cache: true}]"
    assert (run(text).success, run(text)["a"].reused) == (True, True)
