import os
from unittest import mock

import pytest

from tests.support.model_server import running_model_server

MODELS = {"openai": "m1", "anthropic": "claude-sonnet-4-6", "google": "gemini-flash-latest"}


@pytest.fixture
def server():
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    with running_model_server() as server, mock.patch.dict(os.environ, kept, clear=True):
        yield server


@pytest.fixture
def provider():
    return "openai"


@pytest.fixture
def pipeline(server, provider):
    """A pipeline of prompts to the mock. `options` are the driver's."""

    def pipeline(*tasks, options=None, **settings):
        url = server.url + ("/v1" if provider == "openai" else "")
        tasks = [{"id": f"t{index}", "prompt": "Say hello"} | task for index, task in enumerate(tasks or [{}])]
        driver = {"type": provider, "base_url": url, **(options or {})}
        return {"name": "p", "driver": driver, "model": MODELS[provider], "tasks": tasks, **settings}

    return pipeline
