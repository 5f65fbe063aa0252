"""The host's models, each downloaded and loaded when it is first wanted.

Loading is a job like any other, done in turns. So others' runs go on, and no round is timed while it computes.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import cache
from threading import Thread

import torch

from specviz.decoding.prefill import PrefixCache
from specviz.decoding.runner import Runner
from specviz.loading import devices, hub
from specviz.loading.setup import Spec, default_model
from specviz.serving.host import LARGEST_NEEDS, Host
from specviz.serving.messages import Request, Status, status
from specviz.serving.scheduler import Job, Wait
from specviz.system import turns
from specviz.system.assets import LARGEST_MODEL, smaller_sibling

Tell = Callable[[Status], None]
_PREFIX_BYTES = 200e6
_LARGEST_DOWNLOAD = 3_426_000_000


def model_for(host: Host, request: Request) -> str:
    """The page preselects the largest model on a GPU that holds it. The `/generate` route keeps `load`'s default."""
    if request.model or host.chosen_models or host.heads:
        return request.model or host.models[0]
    if request.kind != "generate" and LARGEST_MODEL in host.models and _gpu_room(host.device) >= LARGEST_NEEDS:
        return LARGEST_MODEL
    return default_model(host.device)


@cache
def _gpu_room(name: str | None) -> int:
    """As first found, since loading the model takes some."""
    device = devices.choose_device(name)
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def spec_for(host: Host, name: str) -> Spec:
    heads, draft_model = (host.heads, host.draft_model) if name == host.models[0] else (None, None)
    return Spec(name, host.device, host.dtype, heads, draft_model or smaller_sibling(name), host.backend)


class _Load:
    """One attempt at one model, and the visitors who wait for it."""

    def __init__(self) -> None:
        self.runner, self.waiting, self.status = Future[Runner](), list[Tell](), status("Getting the model ready")

    def report(self, text: str, share: float | None = None) -> None:
        self.status = status(text, share)
        for tell in list(self.waiting):  # a download reports from its own thread
            tell(self.status)


class ModelPool:
    def __init__(self, host: Host, schedule: Callable[[Job], None]) -> None:
        self._host, self._schedule = host, schedule
        self._runners: dict[str, Runner] = {}
        self._loads: dict[str, _Load] = {}
        self._loading = False
        self.prefix_cache = PrefixCache(_PREFIX_BYTES)

    @property
    def gpu_is_lost(self) -> bool:
        return any(runner.gpu_lost for runner in self._runners.values())

    def large_download(self, name: str) -> int:
        """The bytes of a download that a visitor should hear of before it starts, or else 0."""
        begun = name in self._loads or name in self._runners
        return _LARGEST_DOWNLOAD if name == LARGEST_MODEL and not begun and not hub.is_cached(name) else 0

    def get(self, name: str, tell: Tell) -> Generator[Wait, None, Runner]:
        """Nothing is remembered of a failure, so the next request tries again."""
        if name in self._runners:
            return self._runners[name]
        if name not in self._loads:
            self._loads[name] = _Load()
            self._schedule(self._load(name, self._loads[name]))
        load = self._loads[name]
        load.waiting.append(tell)
        try:
            tell(load.status)
            while not load.runner.done():
                yield Wait()
        finally:
            load.waiting.remove(tell)
        tell(status(""))
        return load.runner.result()

    def _load(self, name: str, load: _Load) -> Job:
        """It goes on even if all who asked have left."""
        spec, download = spec_for(self._host, name), Future[None]()
        Thread(target=_download, args=(spec, load, download), daemon=True).start()
        while not download.done() or self._loading:  # one at a time bounds the memory that loading takes
            yield Wait()

        def progress(stage: str) -> None:
            load.report(stage)
            turns.give_way()

        self._loading = True
        try:
            download.result()
            # Loading sets a default device, which would slow every torch op of the runs in between.
            steps = turns.in_turns(lambda: Runner.load(spec, progress), torch._C.DisableTorchFunction)
            self._runners[name] = yield from steps
            load.runner.set_result(self._runners[name])
        except Exception as error:
            load.runner.set_exception(error)
        finally:
            self._loading = False
            del self._loads[name]


def _download(spec: Spec, load: _Load, finished: Future[None]) -> None:
    shown = -1

    def progress(done: int, total: int) -> None:
        nonlocal shown
        if shown != (shown := 100 * done // total):
            load.report(f"Downloading the model ({total / 1e6:,.0f} MB)", done / total)

    try:
        for name in filter(None, (spec.model, spec.draft_model)):
            hub.fetch(str(name), progress=progress)
    except Exception as error:
        finished.set_exception(error)
    else:
        finished.set_result(None)
