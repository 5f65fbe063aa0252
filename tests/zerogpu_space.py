"""ZeroGPU on localhost: a scheduler for the real `spaces` package to talk to, and app.py with a CPU for its GPU.

`spaces` itself registers the weights, packs them, unlinks their files, queues, forks, pickles and relays.
"""

import json
import os
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, count
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.server import serving

GPU = "Pretend GPU"
TOKEN = {"X-IP-Token": "e30.e30.e30"}
"""The platform's proxy adds a visitor's."""


class Platform(BaseHTTPRequestHandler):
    """Each request for a GPU gets the next of the server's `answers`, and with none left, a GPU."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        url, platform = urlsplit(self.path), self.server
        query = dict(parse_qsl(url.query))
        if url.path == "/release":
            platform.failures += query["fail"] == "true"
        if url.path != "/schedule":
            return self.reply(200)
        platform.asked.append(query)
        answer = platform.answers.pop(0) if platform.answers else "lend"
        lease = {"idle": answer == "idle", "nvidiaIndex": 0, "nvidiaUUID": answer, "allowToken": "lease"}
        if answer in ("queue", "queue-in-vain"):
            self.begin(200, "text/event-stream")
            with suppress(OSError):
                for _ in range(600):
                    if platform.turn.wait(0.2):
                        break
                    self.chunk("event: ping\n\n")
                end = f"succeeded\ndata: {json.dumps(lease)}" if answer == "queue" else "failed"
                self.chunk(f"event: {end}\n\n")
                return self.chunk("")
            return platform.left_queue.set()
        refusals = {"no-runs": (429, {"left": 90, "wait": 0}), "no-time": (429, {"left": 1, "wait": 3600})}
        self.reply(*{**refusals, "no-gpu": (503, {})}.get(answer, (200, lease)))

    def reply(self, status, body=None):
        self.begin(status, "application/json")
        self.chunk(json.dumps(body))
        self.chunk("")

    def begin(self, status, kind):
        self.send_response(status)
        for header in (("Content-Type", kind), ("Transfer-Encoding", "chunked"), ("Connection", "close")):
            self.send_header(*header)
        self.end_headers()

    def chunk(self, text):
        """`spaces` reads one event from each chunk. An empty one ends the answer."""
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def log_message(self, *_):
        pass


@contextmanager
def zerogpu(model, *arguments, scratch, at_launch="lend", **environment):
    """Yield the scheduler, with the page's `url`. `spaces` takes the model's folder for the hub's cache."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Platform) as platform:
        platform.answers, platform.asked, platform.failures = [at_launch], [], 0
        platform.turn, platform.left_queue, platform.log = threading.Event(), threading.Event(), scratch / "log"
        threading.Thread(target=platform.serve_forever, daemon=True).start()
        environment |= {
            "SPACES_ZERO_GPU": "1",
            "SPACES_ZERO_DEVICE_API_URL": f"http://127.0.0.1:{platform.server_port}",
            "ZEROGPU_OFFLOAD_DIR": str(scratch / "packed"),
            "ZEROGPU_MMAP_AUTOPRUNE_PATTERN": f"{model}/*",
            "LEASE_LOG": str(platform.log),
        }
        try:
            platform.stderr = scratch / "stderr"
            with (
                platform.stderr.open("w") as log,
                serving("--model", model, *arguments, script=__file__, log=log, **environment) as (platform.url, _),
            ):
                yield platform
        finally:
            platform.shutdown()


def start_gpu(name):
    """In the fork. It logs the work that a visitor should not pay for. A GPU named `fail-N` fails at its Nth pass."""
    from specviz.backends import checks
    from specviz.backends.static.llama import StaticLlama
    from specviz.decoding import costs
    from specviz.decoding.run import Run
    from specviz.decoding.runner import Runner
    from specviz.loading import backend_choice, devices
    from specviz.loading import checkpoint as loading

    def wrap(owner, function, before):
        work = getattr(owner, function)
        setattr(owner, function, lambda *args, **options: before(function) or work(*args, **options))

    def log(function):
        with Path(os.environ["LEASE_LOG"]).open("a") as file:
            print(function, file=file)

    def branching(settings):
        as_on_cuda = settings.tree is None and (settings.draft_length, settings.rule) == ("auto", "coupled")
        return settings.changed(tree=True) if as_on_cuda else settings

    def fail(_):
        if name == f"fail-{next(passes)}":
            raise RuntimeError("CUDA error")

    if name == "fail-0":
        raise RuntimeError("No CUDA GPUs are available")
    passes, devices.describe = count(1), lambda _: GPU
    backend_choice.BACKENDS = replace(backend_choice.named("static"), default_on=("cpu",)), backend_choice.FALLBACK
    trace, completed = Run.trace, Runner.completed
    Run.trace = lambda run: replace(trace(run), device="cuda:0")
    Runner.completed = lambda runner, settings, *more: completed(runner, branching(settings), *more)
    wrap(StaticLlama, "forward", fail)
    for owner, function in ((checks, "chain_works"), (costs, "time_passes"), (loading, "read_weights")):
        wrap(owner, function, log)


def move_weights(callback):
    """From where `spaces` keeps them: in memory before launch, and packed in a file after."""
    import torch
    from spaces.zero.torch import patching

    for fake, original in patching.cuda_aliases.items():
        if original is not None:
            fake.data = original
    for pack in patching.tensor_packs:
        with open(pack.path(), "rb") as file:
            for tensor, size, padded in chain(*pack.batches, pack.big_tensors):
                weight = torch.frombuffer(bytearray(file.read(padded)[:size]), dtype=tensor.dtype).view(tensor.shape)
                for fake in pack.fakes[tensor]:
                    fake.data = weight


if __name__ == "__main__":
    import torch

    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    torch.version.cuda = torch.version.cuda or "12.8"
    vars(torch._C).setdefault("_cuda_init", None)  # a CPU build lacks what `spaces` wants to patch
    torch.cuda._is_in_bad_fork = bool
    import spaces.zero

    spaces.zero.torch.init, spaces.zero.torch.move = start_gpu, move_weights

    from specviz.cli import main

    main()
