import os
from unittest import mock

import pytest

from tests.support import agents
from tests.support.model_server import running_model_server


@pytest.fixture
def server():
    with running_model_server() as server:
        yield server


@pytest.fixture
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def agent(driver, server, home, load):
    """Start tasks on the test's driver, in an environment that holds nothing of this machine's."""
    if driver != "openai" and not agents.PROGRAMS.exists():
        pytest.skip("the agent programs are not installed: `make test` needs Node's npm to install them")

    def start(*tasks, inputs=None, **settings):
        tasks = [{"id": f"t{index}", "prompt": "Say hello"} | task for index, task in enumerate(tasks or [{}])]
        model = {"model": "m1"} if driver == "openai" else {}
        return load({"driver": driver, "tasks": tasks, **model, **settings}).start(inputs)

    with mock.patch.dict(os.environ, agents.set_up(driver, home, server.url), clear=True):
        yield start
