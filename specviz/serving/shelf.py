"""The host's models, each downloaded and loaded when it is first wanted.

Loading is a job like any other, done in turns. So others' runs go on, and no round is timed while it computes.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import Future
from threading import Thread

import torch

from specviz import turns
from specviz.assets import smaller_sibling
from specviz.decoding.prefixes import Prefixes
from specviz.engine.engine import Engine
from specviz.engine.setup import Spec, default_model
from specviz.models import hub
from specviz.serving.host import Host
from specviz.serving.messages import Status, status
from specviz.serving.scheduler import Job, Wait

Tell = Callable[[Status], None]
_PREFIX_BYTES = 200e6


def default_name(host: Host) -> str:
    return host.models[0] if host.chosen_models or host.heads else default_model(host.device)


def spec_for(host: Host, name: str) -> Spec:
    heads, draft_model = (host.heads, host.draft_model) if name == host.models[0] else (None, None)
    return Spec(name, host.device, host.dtype, heads, draft_model or smaller_sibling(name), host.backend)


class _Load:
    """One attempt at one model, and the visitors who wait for it."""

    def __init__(self) -> None:
        self.engine, self.waiting, self.status = Future[Engine](), list[Tell](), status("Getting the model ready")

    def report(self, text: str, share: float | None = None) -> None:
        self.status = status(text, share)
        for tell in list(self.waiting):  # a download reports from its own thread
            tell(self.status)


class Shelf:
    def __init__(self, host: Host, schedule: Callable[[Job], None]) -> None:
        self._host, self._schedule = host, schedule
        self._engines: dict[str, Engine] = {}
        self._loads: dict[str, _Load] = {}
        self._loading = False
        self._prefixes = Prefixes(_PREFIX_BYTES)

    @property
    def gpu_is_lost(self) -> bool:
        return any(engine.recovery.lost for engine in self._engines.values())

    def get(self, name: str | None, tell: Tell) -> Generator[Wait, None, Engine]:
        """Nothing is remembered of a failure, so the next request tries again."""
        name = name or default_name(self._host)
        if name in self._engines:
            return self._engines[name]
        if name not in self._loads:
            self._loads[name] = _Load()
            self._schedule(self._load(name, self._loads[name]))
        load = self._loads[name]
        load.waiting.append(tell)
        try:
            tell(load.status)
            while not load.engine.done():
                yield Wait()
        finally:
            load.waiting.remove(tell)
        tell(status(""))
        return load.engine.result()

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
            steps = turns.in_turns(lambda: Engine(spec, progress, self._prefixes), torch._C.DisableTorchFunction)
            self._engines[name] = yield from steps
            load.engine.set_result(self._engines[name])
        except Exception as error:
            load.engine.set_exception(error)
        finally:
            self._loading = False
            del self._loads[name]


def _download(spec: Spec, load: _Load, finished: Future[None]) -> None:
    shown = -1

    def progress(done: int, total: int) -> None:
        nonlocal shown
        if shown != (shown := 100 * done // total):
            load.report(f"Downloading the model ({total / 1e6:.0f} MB)", done / total)

    try:
        for name in filter(None, (spec.model, spec.draft_model)):
            hub.fetch(str(name), progress=progress)
    except Exception as error:
        finished.set_exception(error)
    else:
        finished.set_result(None)
