"""From a hub id to a local folder. Everything after this step works without a network."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

from huggingface_hub import errors, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

from specviz.errors import SpecvizError, first_line
from specviz.system.assets import ASSETS, BYTE_MODEL

MODEL_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.tiktoken", "model*.safetensors", "mtp*.safetensors"]
Downloaded = Callable[[int, int], None]
"""Takes the bytes so far and the bytes in all."""
_fetched: dict[tuple[str, ...], Path] = {}
"""The hub is asked once: when it is out of reach, each question waits for a timeout."""


def fetch(name: str, patterns: list[str] = MODEL_FILES, progress: Downloaded = lambda *_: None) -> Path:
    """Return the local folder of a hub id, or the folder given. If the hub is out of reach, a cached copy will do."""
    if name == BYTE_MODEL:
        return ASSETS / "models" / name
    try:
        if (folder := Path(name).expanduser()).exists():
            return folder
        if (key := (name, *patterns)) not in _fetched:
            download = partial(snapshot_download, name, allow_patterns=patterns, ignore_patterns=["*/*"])
            _fetched[key] = Path(download(tqdm_class=_bar(download, progress)))
        return _fetched[key]
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise SpecvizError(
            f"{name} is neither a folder nor a repository open to you on the hub; check the name."
        ) from error
    except Exception as error:  # the network fails in many ways
        raise SpecvizError(
            f"{name} is not cached and could not be downloaded ({first_line(error)[:80]}); "
            "check the name and the connection to the hub, and try again."
        ) from error


def is_cached(name: str) -> bool:
    """Whether a model whose weights are one file has been downloaded."""
    return isinstance(try_to_load_from_cache(name, "model.safetensors"), str)


def _bar(download: Callable[..., Any], progress: Downloaded) -> type[tqdm]:
    """A progress bar for `download` that reports one count, which only rises, against one total.

    The hub keeps two bars, for bytes received and for bytes written, and their totals grow as each file begins.
    """
    furthest, lock = 0, Lock()  # files download on several threads

    @cache
    def total() -> int:
        """Asked only once bytes are arriving, so a cached model costs no request."""
        try:
            files = download(dry_run=True, tqdm_class=Bar)
        except Exception:  # the download itself may yet succeed, without a bar
            return 0
        return sum(file.file_size or 0 for file in files if file.will_download)

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            self.counts_bytes, self.received = options.get("unit") == "B", 0
            super().__init__(*args, **{**options, "disable": True})

        def update(self, n: float | None = 1) -> None:
            nonlocal furthest
            if not self.counts_bytes or not n:
                return
            with lock:
                self.received += int(n)
                furthest = max(furthest, self.received)
                if total():
                    progress(min(furthest, total()), total())

    return Bar
