"""Text to train on, with no download: Python's own standard library, under the PSF License."""

import platform
import sys
import sysconfig
import zlib
from pathlib import Path

import torch
from torch import Tensor

from experiments.multitoken.fitting import Batch

CREDIT = f"The standard library of Python {platform.python_version()}, © Python Software Foundation, PSF License 2.0"
_LEFT_OUT = {"test", "tests", "idle_test", "encodings", "pydoc_data"}  # tests, and generated tables
_HOLD_OUT_EVERY = 16


def documents(held_out: bool) -> list[str]:
    """Whole files are held out, chosen by their names."""
    root, texts = Path(sysconfig.get_path("stdlib")), []
    for module in sorted(sys.stdlib_module_names - _LEFT_OUT):
        for path in [*root.glob(f"{module}.py"), *sorted(root.glob(f"{module}/**/*.py"))]:
            name = path.relative_to(root)
            chosen = zlib.crc32(name.as_posix().encode()) % _HOLD_OUT_EVERY == 0
            if chosen == held_out and _LEFT_OUT.isdisjoint(name.parts):
                texts.append(path.read_text(encoding="utf-8", errors="replace"))
    return [text for text in texts if text.strip()]


def as_bytes(texts: list[str]) -> Tensor:
    return torch.frombuffer(bytearray("\n".join(texts).encode()), dtype=torch.uint8)


def windows(data: Tensor, count: int, length: int, generator: torch.Generator) -> Batch:
    starts = torch.randint(len(data) - length, (count,), generator=generator)
    rows = data.unfold(0, length + 1, 1)[starts].long()
    return rows[:, :-1], rows[:, 1:]
