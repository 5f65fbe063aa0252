"""Where shipped files live: inside the package in a wheel, beside it in a checkout or a Space."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_IN_WHEEL = (_PACKAGE / "shipped").is_dir()
ASSETS = _PACKAGE / "shipped" if _IN_WHEEL else _PACKAGE.parent / "assets"

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LARGER_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGEST_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
BYTE_MODEL = "specviz-bytes"
"""Ships whole, under this name, with the heads that it was trained with."""


def smaller_sibling(model: str) -> str | None:
    """A model known to be able to draft for this one."""
    return SMALL_MODEL if model in (LARGER_MODEL, LARGEST_MODEL) else None
