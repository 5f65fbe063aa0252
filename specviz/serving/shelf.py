"""The host's models, each downloaded and loaded when it is first wanted."""

from __future__ import annotations

from collections.abc import Callable, Generator
from concurrent.futures import Future
from threading import Thread

from specviz.assets import smaller_sibling
from specviz.decoding.prefixes import Prefixes
from specviz.engine.engine import Engine
from specviz.engine.setup import Spec, default_model
from specviz.errors import SpecvizError
from specviz.models import hub
from specviz.serving.host import Host
from specviz.serving.scheduler import Wait

Announce = Callable[[str, float | None], None]
"""Tells every visitor what the worker is busy with, and the share of it that is done."""
_PREFIX_BYTES = 200e6


def default_name(host: Host) -> str:
    return host.models[0] if host.chosen_models or host.heads else default_model(host.device)


def spec_for(host: Host, name: str) -> Spec:
    heads, draft_model = (host.heads, host.draft_model) if name == host.models[0] else (None, None)
    return Spec(name, host.device, host.dtype, heads, draft_model or smaller_sibling(name), host.backend)


class Shelf:
    def __init__(self, host: Host, announce: Announce) -> None:
        self._host, self._announce = host, announce
        self._engines: dict[str, Engine] = {}
        self._downloads: dict[str, Future[None]] = {}
        self._prefixes = Prefixes(_PREFIX_BYTES)

    @property
    def gpu_is_lost(self) -> bool:
        return any(engine.recovery.lost for engine in self._engines.values())

    def get(self, name: str | None) -> Generator[Wait, None, Engine]:
        """Nothing is remembered of a failure, so the next request tries again."""
        name = name or default_name(self._host)
        if name in self._engines:
            return self._engines[name]
        spec = spec_for(self._host, name)
        if name not in self._downloads or self._downloads[name].done():
            self._downloads[name] = Future()
            Thread(target=self._download, args=(spec, self._downloads[name]), daemon=True).start()
        download = self._downloads[name]
        while not download.done():  # others' runs go on meanwhile
            yield Wait()
        try:
            download.result()
            if name not in self._engines:
                self._engines[name] = Engine(spec, lambda stage: self._announce(stage, None), self._prefixes)
        finally:
            self._announce("", None)
        return self._engines[name]

    def _download(self, spec: Spec, finished: Future[None]) -> None:
        shown = -1

        def progress(done: int, total: int) -> None:
            nonlocal shown
            if shown != (shown := 100 * done // total):
                self._announce(f"Downloading the model ({total / 1e6:.0f} MB)", done / total)

        try:
            for name in filter(None, (spec.model, spec.draft_model)):
                hub.fetch(str(name), progress=progress)
        except SpecvizError as error:
            finished.set_exception(error)
        else:
            finished.set_result(None)
