"""What a configuration says about positions: how far they go, and where their encoding changes."""

from typing import Any

_LIMITS = ("max_position_embeddings", "max_seq_len", "max_target_positions", "context_length")
_UNSTATED = 2048


def context(config: Any) -> int:
    """The most tokens in one text. Rotary scaling extends it, whether or not the stated limit was raised to match."""
    stated = next((limit for name in _LIMITS if (limit := getattr(config, name, None) or 0) > 0), _UNSTATED)
    return max(stated, min((_scaled(rope, stated) for rope in _ropes(config) if _is_scaled(rope)), default=0))


def longrope_switch(config: Any) -> int | None:
    """The first position for which LongRoPE uses its long frequencies."""
    long = (rope for rope in _ropes(config) if rope.get("rope_type") == "longrope")
    return next((rope["original_max_position_embeddings"] for rope in long), None)


def _ropes(config: Any) -> list[dict[str, Any]]:
    """The rotary settings: one set for the model, or one for each type of layer."""
    given = getattr(config, "rope_parameters", None) or {}
    return [each for each in given.values() if isinstance(each, dict)] or [given]


def _is_scaled(rope: dict[str, Any]) -> bool:
    return rope.get("rope_type") in ("yarn", "longrope", "linear") and bool(rope.get("factor"))


def _scaled(rope: dict[str, Any], stated: int) -> int:
    return int(rope["factor"] * (rope.get("original_max_position_embeddings") or stated))
