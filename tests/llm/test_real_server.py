import asyncio
import os
import subprocess
from contextlib import suppress
from dataclasses import replace

import httpx2
import pytest

from perdure.rag.models.converter import CONVERTER
from perdure.runtime.settings import Settings
from perdure.spec.values import digest
from perdure.testing import until
from perdure.workers.temporal_server import free_port
from tests.support import events_of, streaming, text_shown, write_app

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# On the converter's torch, which has no GPU libraries.
SERVING = replace(CONVERTER, name="transformers serve", wheels=("transformers[serving]==5.27.1", "openai==3.77.0"))


@pytest.fixture(scope="module")
def server_url():
    port = free_port()
    command = [
        asyncio.run(SERVING.install(Settings().cache_dir / f"serving-{digest(SERVING.wheels)[:8]}")) / "python",
        "-I",
        "-m",
        "transformers.cli.transformers",
        "serve",
        MODEL,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]

    def is_up():
        assert server.poll() is None
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success

    # On a busy machine, torch's threads spend most of their time waiting for each other.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"], env=environment) as server:
        try:
            until(is_up, 400)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


# `transformers serve` has no Messages API.
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_real_model_streams_an_answer_and_remembers_the_conversation(start, tmp_path, server_url, api):
    yaml = f"""
name: real
models:
  default: {{model: {MODEL}, api: {api}, base_url: "{server_url}", temperature: 0, max_tokens: 16, timeout: 5m}}
roles:
  assistant: {{instructions: Answer in one sentence.}}
"""
    with start(write_app(tmp_path, yaml), model=None) as app:
        with streaming(app, "c", "What is the capital of France?") as response:
            events = list(events_of(response))
        second = app.say("c", "And of Italy?")
    first = events[-1]
    assert "Paris" in text_shown(events) and text_shown(events) == first["reply"]["content"]
    assert "Rome" in second["reply"]["content"]
    assert not first["usage"]["estimated"] and second["usage"]["input_tokens"] > first["usage"]["input_tokens"] > 0
