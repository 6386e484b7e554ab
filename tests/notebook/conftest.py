import os
import sys

import pytest

from tests.support.kernel import HOSTS, running_kernel

OTHER_HOSTS = [] if sys.platform == "win32" else ["binder", "colab", "databricks", "lowest"]


@pytest.fixture(scope="module", params=["current", "nest-asyncio", *OTHER_HOSTS])
def any_kernel(request, tmp_path_factory):
    python = HOSTS / request.param / "bin" / "python" if request.param in OTHER_HOSTS else sys.executable
    if not os.path.exists(python):
        pytest.skip(f"the packages of {request.param} are not in .tools; `make test` puts them there")
    with running_kernel(tmp_path_factory.mktemp("k"), python=python) as kernel:
        if request.param == "nest-asyncio":
            kernel.run("import nest_asyncio; nest_asyncio.apply()")
        yield kernel


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("k")) as kernel:
        yield kernel
