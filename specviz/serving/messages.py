"""What the worker is asked, and what it tells the page. Messages travel as JSON, so they are typed dicts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict

from specviz.inputs.prompt import Messages
from specviz.inputs.settings import Settings

Kind = Literal["prepare", "run", "generate", "sweep", "lossless"]
STARTED = -1
"""The job id of the worker's first message."""


@dataclass(frozen=True)
class Request:
    kind: Kind
    model: str | None = None
    """The model's name, or None for the host's default."""
    prompt: str | Messages = ""
    settings: Settings = field(default_factory=Settings)
    resume: list[int] = field(default_factory=list)
    """The new tokens to go on from. The page keeps their rounds."""
    prefill_charged: bool = False
    """Whether one of those rounds was charged for the drafter's prefill."""
    visitor: str = ""
    """A random name for the browser's tab. Only requests that give the same one share a cached prompt."""
    place_only: bool = False
    """Check the request and hold its place among the runs, until cancelled. It is computed elsewhere."""
    ask_first: bool = False
    """Whether to answer with a `Download`, and do nothing more, if the model is a large one that is not here yet."""


class Status(TypedDict):
    """What the request is waiting for. With no text, the wait is over."""

    type: Literal["status"]
    text: str
    share: float | None


class Queued(TypedDict):
    type: Literal["queued"]
    place: int


class Placed(TypedDict):
    """The answer to `place_only`. It never reaches the page."""

    type: Literal["placed"]


class Download(TypedDict):
    """The request's model must be downloaded, and a run will do that."""

    type: Literal["download"]
    model: str
    bytes: int


class Ready(TypedDict):
    """The request's model is loaded."""

    type: Literal["ready"]
    model: str
    hardware: str
    dtype: str
    drafters: list[str]
    """The drafters that fit the model, with the default first."""
    layers: int
    notes: list[str]
    gpu: NotRequired[str]
    """The GPU that Generate runs on, if any. Where it is only borrowed, `hardware` is the CPU that does all else."""
    tree: NotRequired[bool]
    """Present, and true, where Generate drafts a tree by default."""


class Header(TypedDict):
    """A trace without its rounds. One comes before them, and the last says how the run ended."""

    type: Literal["header"]
    trace: dict[str, Any]


class NewRound(TypedDict):
    type: Literal["round"]
    round: dict[str, Any]


class Result(TypedDict):
    type: Literal["result"]
    result: Any


class Failure(TypedDict):
    type: Literal["error"]
    text: str
    setting: NotRequired[str]
    """The setting at fault, whose name then begins the text."""


Message = Status | Queued | Placed | Download | Ready | Header | NewRound | Result | Failure
Listener = Callable[[Message | None], None]
"""Takes each message of a job, and then None."""
Cancel = Callable[[], None]


def status(text: str, share: float | None = None) -> Status:
    return Status(type="status", text=text, share=share)
