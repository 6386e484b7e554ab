import subprocess
import sys

import pytest


@pytest.fixture
def tagma(tmp_path):
    """Run the command in the test's folder, with `pipeline` saved as p.yaml."""

    def tagma(*arguments, pipeline=None):
        if pipeline:
            (tmp_path / "p.yaml").write_text(pipeline)
        command = [sys.executable, "-m", "tagma_nb", *arguments]
        return subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return tagma
