import pytest

from tests.support.lab import chromium, running_lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not chromium():
        pytest.skip("Chromium is not on PATH; install it, or set CHROMIUM")
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
