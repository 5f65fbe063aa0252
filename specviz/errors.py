"""The one exception a user is expected to catch."""

import reprlib


class SpecvizError(Exception):
    """Something the user can put right. The message gives the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote inside one of our sentences."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".")[:200] if lines else type(error).__name__


def shown(value: object) -> str:
    """A user's value, short enough to quote."""
    try:
        text = reprlib.repr(value)
    except ValueError:  # Python refuses to spell a whole number of thousands of digits
        return "a huge number"
    return text if len(text) <= 40 else text[:39] + "…"
