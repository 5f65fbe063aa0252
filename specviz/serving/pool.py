"""The host's models, each downloaded and loaded when it is first wanted."""

import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import cache
from threading import Thread

import torch

from specviz.decoding.prefill import PrefixCache
from specviz.decoding.runner import Runner
from specviz.loading import devices, hub
from specviz.loading.checkpoint import default_model
from specviz.loading.setup import Spec
from specviz.serving.host import LARGEST_MODEL_BYTES, Host
from specviz.serving.messages import Request, Status, status
from specviz.serving.scheduler import Wait
from specviz.system.assets import LARGEST_MODEL, smaller_sibling

_PREFIX_CACHE_BYTES = 200e6
_LARGEST_DOWNLOAD_BYTES = 3_426_000_000


def model_for(host: Host, request: Request) -> str:
    """The page preselects the largest model on a GPU that holds it. The `/generate` route keeps `load`'s default."""
    if request.model or host.chosen_models or host.heads:
        return request.model or host.models[0]
    if request.kind != "generate" and LARGEST_MODEL in host.models and _gpu_room(host.device) >= LARGEST_MODEL_BYTES:
        return LARGEST_MODEL
    return default_model(host.device)


@cache
def _gpu_room(name: str | None) -> int:
    """The GPU's free bytes when first asked, before any model has taken some."""
    device = devices.choose_device(name)
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


def spec_for(host: Host, name: str) -> Spec:
    heads, draft_model = (host.heads, host.draft_model) if name == host.models[0] else (None, None)
    return Spec(name, host.device, host.dtype, heads, draft_model or smaller_sibling(name), host.backend)


class _Load:
    """One attempt at one model. Its download starts at once, on a thread, and goes on even if all who asked leave."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.runner = Future[Runner]()
        self.listeners: list[Callable[[Status], None]] = []
        self.status = status("Getting the model ready")
        self.download = Thread(target=self._download, daemon=True)
        self.download.start()

    def finish(self, between_stages: Callable[[float], None]) -> None:
        stage_began = time.monotonic()

        def progress(stage: str) -> None:
            nonlocal stage_began
            self._report(status(stage))
            between_stages(time.monotonic() - stage_began)
            stage_began = time.monotonic()

        try:
            self.runner.set_result(Runner.load(self._spec, progress))
        except Exception as error:
            self.runner.set_exception(error)

    def _download(self) -> None:
        def progress(done: int, total: int) -> None:
            self._report(status(f"Downloading the model ({total / 1e6:,.0f} MB)", round(done / total, 2)))

        try:
            for name in filter(None, (self._spec.model, self._spec.draft_model)):
                hub.fetch(str(name), progress=progress)
        except Exception as error:
            self.runner.set_exception(error)

    def _report(self, news: Status) -> None:
        if news != self.status:
            self.status = news
            for listener in list(self.listeners):  # a copy, since the download reports from its own thread
                listener(news)


class ModelPool:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._runners: dict[str, Runner] = {}
        self._loads: dict[str, _Load] = {}
        self.prefix_cache = PrefixCache(_PREFIX_CACHE_BYTES)

    @property
    def gpu_is_lost(self) -> bool:
        return any(runner.gpu_lost for runner in self._runners.values())

    def large_download(self, name: str) -> int:
        """The bytes of a download that a visitor should hear of before it starts, or else 0."""
        begun = name in self._loads or name in self._runners
        return _LARGEST_DOWNLOAD_BYTES if name == LARGEST_MODEL and not begun and not hub.is_cached(name) else 0

    def get(self, name: str, listener: Callable[[Status], None]) -> Generator[Wait, None, Runner]:
        """Wait until `load_next` has loaded the model, and tell `listener` how that is going."""
        if name in self._runners:
            return self._runners[name]
        if name not in self._loads:
            self._loads[name] = _Load(spec_for(self._host, name))
        load = self._loads[name]
        load.listeners.append(listener)
        try:
            listener(load.status)
            while self._loads.get(name) is load:
                yield Wait()
        finally:
            load.listeners.remove(listener)
        listener(status(""))
        return load.runner.result()

    def load_next(self, between_stages: Callable[[float], None]) -> None:
        """Load a model whose download has ended, if there is one. A failure is forgotten, so it can be tried again.

        `between_stages` is called whenever nothing is being timed, with the seconds that the last stage took.
        """
        name = next((name for name, load in self._loads.items() if not load.download.is_alive()), None)
        if name is None:
            return
        load = self._loads[name]
        if not load.runner.done():  # a failed download has settled it
            load.finish(between_stages)
        if not load.runner.exception():
            self._runners[name] = load.runner.result()
        del self._loads[name]
