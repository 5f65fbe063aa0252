"""llama.cpp as a peer, on the same weights. Needs the `peers` extra.

Its Python binding cannot draft with a second model, so that peer is llama.cpp's own server, on localhost.
"""

import json
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import llama_cpp
import torch
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

from specviz.bench.peers import gguf_file
from specviz.bench.stock import Peer, PeerRun
from specviz.decoding.runner import Runner
from specviz.errors import SpecvizError
from specviz.inputs.settings import Settings

QUANTISED = "llama.cpp Q8_0 (a different model)"
_LOOKUP_TOKENS = 2  # what its binding advises on a CPU; the default of 10 is for a GPU
_DRAFT_ROOM = 32  # tokens of context for its drafts


class LlamaCpp:
    """Its files and processes last as long as `stack`."""

    def __init__(self, runner: Runner, context: int, stack: ExitStack) -> None:
        self._name, self._context, self._stack, self._threads = runner.name, context, stack, torch.get_num_threads()
        self._eos_ids = runner.setup.target.tokenizer.eos_ids
        self._gpu_layers = 0 if runner.model.device.type == "cpu" else 999
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._f16 = self._convert(runner.name, "f16")

    def peers(self) -> dict[str, Peer]:
        return {
            "llama.cpp F16": self._bound(self._f16),
            "llama.cpp F16, prompt lookup": self._bound(
                self._f16, LlamaPromptLookupDecoding(num_pred_tokens=_LOOKUP_TOKENS)
            ),
            QUANTISED: self._bound(self._convert(self._name, "q8", eight_bits=True)),
        }

    def drafted_by(self, small: str) -> Peer:
        """The drafter is in 8 bits, as ours is. The server reads its other options from LLAMA_ARG_* variables."""
        if not (program := shutil.which("llama-server")):
            raise SpecvizError("llama-server is not on the PATH")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        draft_model = self._convert(small, "draft", eight_bits=True)
        options = {"--model": self._f16, "--model-draft": draft_model, "--spec-type": "draft-simple", "--parallel": 1}
        options |= {"--ctx-size": self._context + _DRAFT_ROOM, "--cache-ram": 0, "--gpu-layers": self._gpu_layers}
        options |= {"--threads": self._threads, "--host": "127.0.0.1", "--port": port}
        command = [program, *(str(word) for option in options.items() for word in option)]
        server = self._stack.enter_context(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        self._stack.callback(server.kill)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(route: str, body: Any = None) -> Any:
            with opener.open(f"http://127.0.0.1:{port}/{route}", body and json.dumps(body).encode()) as answer:
                return json.load(answer)

        def run(prompt: list[int], settings: Settings) -> PeerRun:
            request = {"prompt": prompt, "n_predict": settings.max_new_tokens, "return_tokens": True}
            request |= {"temperature": settings.temperature, "seed": settings.seed % 2**31, "cache_prompt": False}
            answer = ask("completion", request | _sampling(settings))
            return PeerRun(answer["tokens"], len(answer["tokens"]) - 1, answer["timings"]["predicted_ms"] / 1000)

        while server.poll() is None:
            with suppress(OSError):
                ask("health")
                return run
            time.sleep(0.2)
        raise SpecvizError(f"llama-server stopped with status {server.returncode}, and may be too old")

    def _convert(self, model: str, name: str, eight_bits: bool = False) -> Path:
        return gguf_file.write(model, self._folder / f"{name}.gguf", min(self._eos_ids, default=None), eight_bits)

    def _bound(self, path: Path, drafter: Any = None) -> Peer:
        options: dict[str, Any] = {"n_threads": self._threads, "n_threads_batch": self._threads}
        options |= {"n_gpu_layers": self._gpu_layers, "draft_model": drafter, "logits_all": drafter is not None}
        model = llama_cpp.Llama(str(path), n_ctx=self._context, verbose=False, **options)
        self._stack.callback(model.close)

        def run(prompt: list[int], settings: Settings) -> PeerRun:
            model.reset()
            model.set_seed(settings.seed % 2**31)
            tokens, stamps = [], []
            stream = model.generate(prompt, temp=settings.temperature, **_sampling(settings))
            for token in islice(stream, settings.max_new_tokens):
                tokens.append(token)
                stamps.append(time.perf_counter())
                if token in self._eos_ids:
                    break
            return PeerRun(tokens, len(tokens) - 1, stamps[-1] - stamps[0])

        return run


def _sampling(settings: Settings) -> dict[str, Any]:
    penalty = settings.repetition_penalty or 1.0
    return {"top_k": settings.top_k or 0, "top_p": settings.top_p or 1.0, "min_p": 0, "repeat_penalty": penalty}
