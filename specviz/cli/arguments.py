"""The commands and their flags."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from specviz.drafters.catalogue import FACTORIES
from specviz.drafters.function import from_file, names_a_file
from specviz.errors import SpecvizError
from specviz.inputs import settings
from specviz.system.printing import printable

_LOADING = {
    "device": "cpu, cuda, cuda:N or mps (default: the best there is)",
    "dtype": "float32, bfloat16 or float16 (default: float32 wherever the model fits)",
    "heads": "a folder or hub id: EAGLE-3, DFlash or made by `specviz train` (default: the shipped ones)",
    "draft-model": "a smaller model with the same tokenizer, for the `model` drafter",
    "backend": "tuned, static or transformers (default: the best that fits)",
}
_TO_READ = ("model", "heads", "draft_model", "prompts")  # who names two of these wants both, and not the last
_EARLY = "early_"  # begins the names of the loading flags that come before a command, or with none


def _given_twice(name: str, first: object, second: object) -> None:
    """A later setting overrides an earlier, as a script's caller expects, but never without a word."""
    flag = "--" + name.replace("_", "-")
    if name in _TO_READ:
        raise SpecvizError(f"{flag} is both {first} and {second}; give {flag} once.")
    print(printable(f"{flag} takes one value, so {second} overrides {first}."), file=sys.stderr)


class _Store(argparse.Action):
    """The action of a flag with one value. argparse's own drops an earlier value in silence."""

    def __call__(self, _parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if self.dest in given and given[self.dest] != values:
            _given_twice(self.dest, given[self.dest], values)
        given[self.dest] = values
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when a flag is added.
        super().__init__(**options, allow_abbrev=False)
        self.register("action", None, _Store)

    def error(self, message: str) -> NoReturn:
        raise SpecvizError(f"{message}; see `{self.prog} --help`.")


def draft_length(text: str) -> int | str:
    """A number if it is one. Anything else is for the settings' own check to judge."""
    try:
        return int(text)
    except ValueError:
        return text.strip()


def drafter(text: str) -> Any:
    return from_file(text) if names_a_file(text) else text


def _several(one: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [one(part.strip()) for part in text.split(",")]


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read a command line. A loading flag means the same before the command's name as after it.

    `model` comes as a list or None. `heads` is the first of `sets_of_heads`, of which only `bench` takes several.
    """
    arguments = _parser().parse_args(argv)
    command = arguments.command
    for flag in ("model", *_LOADING):
        name = flag.replace("-", "_")
        given = vars(arguments).pop(_EARLY + name) + getattr(arguments, name, [])
        values = list(dict.fromkeys(given))
        if values and command and name not in arguments:
            raise SpecvizError(f"`specviz {command}` takes no --{flag}; leave it out.")
        if len(values) > 1 and (command, flag) not in [(None, "model"), ("bench", "heads")]:
            _given_twice(name, next(value for value in values if value != given[-1]), given[-1])
            values = given[-1:]
        setattr(arguments, name, (values or None) if flag == "model" else next(iter(values), None))
        if flag == "heads":
            arguments.sets_of_heads = values
    return arguments


def _parser() -> argparse.ArgumentParser:
    top = _Parser(prog="specviz", description="Watch speculative decoding work. With no command, serves the page.")
    _add_loading(top, "a hub id or folder for the page to offer; repeat it for several", prefix=_EARLY)
    offer = "a drafter of your own for the page to offer; may be repeated"
    top.add_argument("--drafter", dest="functions", action="append", default=[], metavar="FILE.py:NAME", help=offer)
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    generate = commands.add_parser("generate", help="decode one prompt, with coloured tokens")
    generate.add_argument("prompt")
    _add_loading(generate, "a hub id or folder")
    _add_settings(generate, compares=False)
    generate.add_argument("--json", action="store_true", help="print the trace alone")

    bench = commands.add_parser("bench", help="measure the speedup over a set of prompts")
    bench.add_argument("--prompts", type=Path, metavar="FILE", help="JSON, a table, or one prompt a line")
    _add_column(bench)
    _add_loading(bench, "a hub id or folder", heads_note="; repeat it to compare several")
    _add_settings(bench, compares=True)
    bench.add_argument("--no-stock", dest="stock", action="store_false", help="leave out stock transformers")
    bench.add_argument("--peers", action="store_true", help="add transformers' drafting modes and llama.cpp")
    bench.add_argument(
        "--out", type=Path, metavar="DIR", help="write bench.json and a chart, bench.html (with --peers, default: .)"
    )
    bench.add_argument("--json", action="store_true", help="print the report alone")

    train = commands.add_parser("train", help="make heads for a model, from its own text")
    train.add_argument("trained", metavar="MODEL", help="a hub id or folder")
    train.add_argument("--out", type=Path, required=True, metavar="DIR", help="run again with the same one to resume")
    train.add_argument("--minutes", type=float, default=30, metavar="N", help="for data and fitting (default: 30)")
    train.add_argument("--drafter", choices=["heads", "parallel"], default="heads", help="which drafter they are for")
    train.add_argument(
        "--text", type=Path, nargs="+", action="extend", default=[], metavar="FILE", help="take prompts from your text"
    )
    _add_column(train)
    train.add_argument(
        "--keep-texts", type=Path, metavar="DIR", help="keep the model's texts here, and use any that are"
    )
    train.add_argument(
        "--recipe", nargs="+", action="extend", default=[], metavar="NAME=VALUE", help="change the recipe: see the docs"
    )
    train.add_argument("--overwrite", action="store_true", help="replace finished heads in DIR")
    for name in ("device", "dtype"):
        train.add_argument(f"--{name}", action="append", default=[], help=_LOADING[name])
    train.add_argument("--json", action="store_true", help="print the report alone")

    export = commands.add_parser("export", help="write a trace or the lesson as one file, or a site as a folder")
    export.add_argument("trace", nargs="?", type=Path, metavar="TRACE")
    export.add_argument("--lesson", action="store_true", help="export the lesson instead of a trace")
    export.add_argument(
        "--site", type=Path, metavar="DIR", help="write the lesson, with a model that runs in the browser, as a folder"
    )
    export.add_argument("--prompts", type=Path, metavar="FILE", help="record these as the lesson's examples")
    _add_column(export)
    _add_loading(export, "the model that a site runs, and that answers --prompts")
    export.add_argument("--compact", action="store_true", help="the stage and the result alone, to put in a post")
    export.add_argument("-o", "--out", type=Path, metavar="FILE", help="a GIF for .gif, else HTML")

    advise = commands.add_parser("advise", help="find the best draft length for a server, from its acceptance rates")
    add = advise.add_argument
    add("file", metavar="FILE", help="vLLM's or llama.cpp's log or /metrics, a trace or bench.json; - for stdin")
    add("--draft-cost", type=float, metavar="C", help="of drafting a token, in passes (assumed: 0.05)")
    add("--verify-cost", type=float, metavar="V", help="of verifying one more (assumed: 0.05 idle, 0.3 busy)")
    add("--round-cost", type=float, metavar="R", help="paid once a round, as by a block drafter (default: 0)")
    add("--json", action="store_true", help="print the advice alone")
    return top


def _add_column(command: argparse.ArgumentParser) -> None:
    command.add_argument("--column", metavar="NAME", help="the column or JSON field that holds the prompts")


def _add_loading(command: argparse.ArgumentParser, model_help: str, prefix: str = "", heads_note: str = "") -> None:
    """Each flag gathers all its values, for `parse` to judge."""
    helps = {"model": f"{model_help} (default: SmolLM2)", **_LOADING, "heads": _LOADING["heads"] + heads_note}
    for flag, text in helps.items():
        name = flag.replace("-", "_")
        command.add_argument(
            f"--{flag}", dest=prefix + name, action="append", default=[], metavar=name.upper(), help=text
        )


def _add_settings(command: argparse.ArgumentParser, compares: bool) -> None:
    def values(one: Callable[[str], Any]) -> dict[str, Any]:
        return {"type": _several(one), "action": "extend"} if compares else {"type": one}

    add, note = command.add_argument, "; several, with commas or repeated, are compared" if compares else ""
    add(
        "--drafter",
        **values(drafter),
        help=f"{', '.join(FACTORIES)} (default: the first that fits), or FILE.py:NAME{note}",
    )
    add("--draft-length", **values(draft_length), metavar="N", help=f"auto (default), or 0 to 16{note}")
    add(
        "--tree",
        action=argparse.BooleanOptionalAction,
        help="let auto draft a tree (default: where that is faster)",
    )
    add("--max-new-tokens", type=int, metavar="N", help="default: 128")
    add("--temperature", type=float, metavar="T", help="default: 0, greedy")
    add("--top-k", type=int, metavar="K")
    add("--top-p", type=float, metavar="P")
    add("--repetition-penalty", type=float, metavar="R")
    add("--seed", type=int, metavar="N")
    add("--rule", help="coupled (default) or rejection")
    add("--stop", action="append", metavar="TEXT", help="end just before this text; may be repeated")
    add("--baseline", action=argparse.BooleanOptionalAction, help="also time plain decoding (default: yes)")
    add("--exit-layer", type=int, metavar="N", help="the layers that early-exit drafts with (default: half)")
    add("--system", metavar="TEXT", help="a system prompt")
    add("--raw", action=argparse.BooleanOptionalAction, help="leave out the chat template")
    add("--chat-template-kwargs", type=json.loads, metavar="JSON", help='such as {"enable_thinking": false}')
    add("--tunable", action=argparse.BooleanOptionalAction, help="also record the drafts from every position")


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.functions:
        raise SpecvizError(f"A --drafter that comes first is for the page; put it after `{arguments.command}`.")
    return {name: value for name in settings.NAMES if (value := getattr(arguments, name)) is not None}
