"""A model server on loopback that speaks the APIs of OpenAI, Anthropic and Google, from a script."""

import contextlib
import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

FRESH, CACHED, WRITTEN = 70, 30, 20


class Say(NamedTuple):
    text: str
    ending: str = "stop"
    """`stop`, `length`, or `cut` for a stream with no end."""
    thinking: str = ""


class Call(NamedTuple):
    tool: str
    arguments: dict | str
    namespace: str | None = None


class Refuse(NamedTuple):
    status: int
    retry_after: float | None = 0.01


class Deltas(NamedTuple):
    """An answer in OpenAI's chat API, with a server's own oddities."""

    deltas: list
    ending: str = "stop"
    usage: dict | None = None


class ModelServer(ThreadingHTTPServer):
    """Each request takes the next step of `script`. The last repeats. A function is asked for the step."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.keys = [Say("Hello world")], [], []
        self.lock = threading.Lock()

    def heard(self, index=-1):
        return json.dumps(self.requests[index], ensure_ascii=False)

    def handle_error(self, request, address):
        pass  # A program that is ended drops its connection.


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        dialect = DIALECTS.get(re.split("[/:]", self.path.partition("?")[0])[-1])
        if dialect is None:
            return self.send_error(404)
        server, request = self.server, json.loads(body)
        with server.lock:
            server.requests.append(request)
            server.keys.append(
                self.headers["x-api-key"] or self.headers["x-goog-api-key"] or self.headers["Authorization"]
            )
            step, number = server.script.pop(0) if len(server.script) > 1 else server.script[0], len(server.requests)
        if callable(step):
            step = step(request)
        if not request.get("stream") and dialect is not gemini:
            step = Refuse(500)
        self.send_response(step.status if isinstance(step, Refuse) else 200)
        self.send_header("Content-Type", "application/json" if isinstance(step, Refuse) else "text/event-stream")
        if isinstance(step, Refuse) and step.retry_after is not None:
            self.send_header("retry-after-ms", str(round(step.retry_after * 1000)))
            self.send_header("retry-after", str(math.floor(step.retry_after)))
        self.end_headers()
        if isinstance(step, Refuse):
            error = {"type": "error", "error": {"type": "mock_error", "message": f"the mock says {step.status}"}}
            return self.wfile.write(json.dumps(error).encode())
        for event in dialect(step, f"call_{number}"):
            kind = f"event: {event['type']}\n" if "type" in event and isinstance(event, dict) else ""
            self.wfile.write(f"{kind}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *arguments):
        pass


def chat(step, call_id):
    def chunk(delta, finish=None, **more):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m1", "choices": [choice], **more}

    if isinstance(step, Deltas):
        yield from map(chunk, step.deltas)
        yield from (chunk({}, step.ending, usage=step.usage), "[DONE]")
        return
    if isinstance(step, Say) and step.thinking:
        yield chunk({"role": "assistant", "reasoning_content": step.thinking})
    if isinstance(step, Call):
        function = {"name": step.tool, "arguments": json.dumps(step.arguments)}
        yield chunk(
            {"role": "assistant", "tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
        )
    else:
        yield from (chunk({"role": "assistant", "content": piece}) for piece in (step.text[:3], step.text[3:]))
    if (ending := getattr(step, "ending", "tool_calls")) != "cut":
        usage = {
            "prompt_tokens": FRESH + CACHED,
            "completion_tokens": WRITTEN,
            "prompt_tokens_details": {"cached_tokens": CACHED},
        }
        yield chunk({}, ending, usage=usage | {"total_tokens": FRESH + CACHED + WRITTEN})
        yield "[DONE]"


def responses(step, call_id):
    yield {"type": "response.created", "response": {"id": call_id}}
    if isinstance(step, Say):
        item = {
            "type": "message",
            "role": "assistant",
            "id": f"msg_{call_id}",
            "content": [{"type": "output_text", "text": step.text}],
        }
    elif isinstance(step.arguments, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": step.tool, "input": step.arguments}
    else:
        item = {"type": "function_call", "call_id": call_id, "name": step.tool, "arguments": json.dumps(step.arguments)}
        item |= {"namespace": step.namespace} if step.namespace else {}
    yield {"type": "response.output_item.done", "item": item}
    ending = getattr(step, "ending", "stop")
    if ending == "length":
        yield {
            "type": "response.incomplete",
            "response": {"id": call_id, "incomplete_details": {"reason": "max_output_tokens"}},
        }
    elif ending == "stop":
        usage = {
            "input_tokens": FRESH + CACHED,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": WRITTEN,
        }
        yield {
            "type": "response.completed",
            "response": {"id": call_id, "usage": usage | {"total_tokens": FRESH + CACHED + WRITTEN}},
        }


def messages(step, call_id):
    usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": 0}
    message = {
        "id": f"msg_{call_id}",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": [],
    }
    yield {"type": "message_start", "message": message | {"usage": usage}}
    if isinstance(step, Call):
        block = {"type": "tool_use", "id": call_id, "name": step.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}
    if index := int(bool(getattr(step, "thinking", ""))):
        thought = {"type": "thinking", "thinking": "", "signature": ""}
        yield {"type": "content_block_start", "index": 0, "content_block": thought}
        yield {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": step.thinking},
        }
        yield {"type": "content_block_stop", "index": 0}
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield {"type": "content_block_delta", "index": index, "delta": delta}
    if (ending := getattr(step, "ending", "tool_use")) != "cut":
        reason = {"stop": "end_turn", "length": "max_tokens"}.get(ending, ending)
        yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": WRITTEN}}
        yield {"type": "message_stop"}


def gemini(step, call_id):
    def chunk(part, **more):
        candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, **more}
        return {"responseId": call_id, "modelVersion": "gemini-2.5-flash", "candidates": [candidate]}

    if isinstance(step, Call):
        last = {"functionCall": {"name": step.tool, "args": step.arguments}}
    else:
        yield from [chunk({"text": step.thinking, "thought": True})] if step.thinking else []
        yield chunk({"text": step.text[:3]})
        last = {"text": step.text[3:]}
    if (ending := getattr(step, "ending", "stop")) != "cut":
        usage = {"promptTokenCount": FRESH + CACHED, "cachedContentTokenCount": CACHED, "candidatesTokenCount": WRITTEN}
        yield chunk(last, finishReason={"stop": "STOP", "length": "MAX_TOKENS"}[ending]) | {"usageMetadata": usage}


DIALECTS = {"completions": chat, "responses": responses, "messages": messages, "streamGenerateContent": gemini}


@contextlib.contextmanager
def running_model_server():
    with ModelServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
