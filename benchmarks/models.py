"""A batch of prompts, against the bare SDK. Both run in one kernel; ours has its view attached."""

import asyncio
import contextlib
import json
import multiprocessing
import socket
import tempfile
import time
from pathlib import Path

from aiohttp import web

from tests.support.kernel import running_kernel
from tests.support.model_server import Say, chat

from .timing import heading, row

ITEMS, LATENCY = 2000, 0.2
BARE = """
import asyncio, openai
async def bare(url, count, concurrency):
    client, slots = openai.AsyncOpenAI(base_url=url, api_key="none"), asyncio.Semaphore(concurrency)
    async def ask(n):
        async with slots:
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"Label {n}"}])
    await asyncio.gather(*map(ask, range(count)))
"""
OURS = """%%tagma r
driver: {{type: openai, base_url: "{url}"}}
model: m
tasks: [{{id: a, prompt: "Label {{{{inputs.item}}}}", for_each: "range({count})", max_concurrency: {concurrency}}}]"""


def serve(listener, limit, counts):
    """`limit` is the requests for each second that a bucket of one second's worth lets through."""
    events = "".join(
        f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in chat(Say("billing"), "")
    )
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "billing"}}
    tokens, filled_at = limit, time.monotonic()

    async def answer(request):
        nonlocal tokens, filled_at
        body, now = await request.json(), time.monotonic()
        counts[0] += 1
        if limit:
            tokens, filled_at = min(limit, tokens + (now - filled_at) * limit), now
            if tokens < 1:
                counts[1] += 1
                return web.json_response({"error": {"message": "slow down"}}, status=429, headers={"Retry-After": "1"})
            tokens -= 1
        await asyncio.sleep(LATENCY)
        if body.get("stream"):
            return web.Response(text=events, content_type="text/event-stream")
        return web.json_response(
            {"id": "c", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
        )

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, sock=listener, print=None, backlog=1024)


@contextlib.contextmanager
def running_server(limit=0):
    """Yields its address, and its counts of requests and refusals."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        counts = multiprocessing.RawArray("i", 2)
        process = multiprocessing.Process(target=serve, args=(listener, limit, counts))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1", counts
        finally:
            process.kill()


def time_ours(kernel, url, count, concurrency):
    began, cell = time.perf_counter(), kernel.send(OURS.format(url=url, count=count, concurrency=concurrency))
    kernel.tell(kernel.widget(cell), do="hello")
    kernel.until(lambda: cell in kernel.replies, 600)
    seconds = time.perf_counter() - began
    kernel.run("assert r.success")
    return seconds


def time_bare(kernel, url, count, concurrency):
    began = time.perf_counter()
    cell = kernel.send(f"await bare({url!r}, {count}, {concurrency})")
    assert kernel.until(lambda: kernel.replies.get(cell), 600)["status"] == "ok"
    return time.perf_counter() - began


def models(sizes):
    """2,000 prompts to a mock that answers in 200 ms."""
    with tempfile.TemporaryDirectory() as folder, running_kernel(Path(folder)) as kernel:
        kernel.run(BARE)
        heading("At once", "Ours, items a second", "Ours ÷ the bare SDK")
        with running_server() as (url, _):
            for side in (time_ours, time_bare):  # Their imports are not timed.
                side(kernel, url, 2, 2)
            for concurrency in (8, 32, 128):
                ours, bare = (side(kernel, url, ITEMS, concurrency) for side in (time_ours, time_bare))
                row(concurrency, f"{ITEMS / ours:.0f}", f"{bare / ours:.2f}")
        print()
        heading("Undeclared limit, a second", "Ours ÷ the limit", "Share of requests refused")
        for limit in (20, 80):
            with running_server(limit) as (url, counts):
                seconds = time_ours(kernel, url, ITEMS, 64)
                row(limit, f"{ITEMS / seconds / limit:.2f}", f"{counts[1] / counts[0]:.1%}")


BENCHMARKS = {"models": models}
