import sys

import pytest

from tests.support.kernel import OLD_KERNEL, running_kernel


@pytest.fixture(scope="module", params=["current", "6.29", "nest-asyncio"])
def any_kernel(request, tmp_path_factory):
    is_old = request.param == "6.29"
    if is_old and not OLD_KERNEL.exists():
        pytest.skip("ipykernel 6.29 is not in .tools; `make test` puts it there")
    if is_old and sys.version_info >= (3, 15):
        pytest.skip("ipykernel 6.29 does not start on this Python")
    with running_kernel(tmp_path_factory.mktemp("k"), old=is_old) as kernel:
        assert kernel.run("import ipykernel; print(ipykernel.__version__)").startswith("6.29") == is_old
        if request.param == "nest-asyncio":
            kernel.run("import nest_asyncio; nest_asyncio.apply()")
        yield kernel


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with running_kernel(tmp_path_factory.mktemp("k")) as kernel:
        yield kernel
