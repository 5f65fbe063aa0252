"""`specviz generate`: one run, printed as it is written."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from rich.text import Text as Painted

from specviz.cli.arguments import given_settings
from specviz.cli.terminal import load_runner
from specviz.drafters import catalogue
from specviz.inputs import prompt
from specviz.system.printing import console, number, printable
from specviz.traces.trace import Round, Trace, ratio

_ACCEPTED, _REJECTED, _MODEL = "cyan underline", "red strike dim", "bold"


def run(arguments: argparse.Namespace) -> None:
    settings, function = catalogue.parse(given_settings(arguments))  # refuse bad input before the wait for the model
    asked = prompt.check(arguments.prompt, settings)
    runner = load_runner(arguments)
    from specviz.decoding.run import Run  # imports torch

    decoding = Run(runner, runner.encode(asked, settings), settings, function=function)
    if arguments.json:
        with redirect_stdout(sys.stderr):  # a user's drafter may print
            trace = decoding.finish()
        print(json.dumps(trace.to_dict()))
        return

    out, messages = console(), console(stderr=True)
    coloured = out.color_system is not None and not out.no_color
    # A stop string takes back text already written, so with one the text is printed at the end.
    live, started = not (decoding.settings.stop or runner.tokenizer.stop_strings), False
    try:
        for round_ in filter(None, decoding.steps()) if live else ():
            out.print(_paint("" if started else decoding.trace().first_text, [round_], coloured), end="")
            started = True
    finally:
        if started:  # an error, too, begins on a line of its own
            out.print()
    trace = decoding.trace() if live else decoding.finish()
    if not started:
        out.print(_paint(trace.first_text, trace.rounds, coloured, len(trace.text)))
    if coloured:
        legend = [("accepted draft", _ACCEPTED), ("rejected draft", _REJECTED), ("the model's own token", _MODEL)]
        messages.print("\n", Painted("  ").join(Painted(*entry) for entry in legend), sep="")
    for line in [_result(trace), *trace.notes[len(runner.notes) :]]:
        messages.print(printable(line))
    if trace.settings["drafter"] == "lookup" and arguments.drafter is None:
        messages.print(
            printable(f"This model has no heads, so lookup drafted. Make some: specviz train {runner.name} --out DIR")
        )


def _paint(first: str, rounds: list[Round], coloured: bool, room: int = 10**9) -> Painted:
    """At most `room` characters of the text. Rejected drafts appear only where colour can set them apart."""
    painted = Painted()
    pieces = [(first, _MODEL)]
    for round_ in rounds:
        pieces += [(text, _ACCEPTED) for text in round_.texts[: round_.num_accepted]]
        if coloured and round_.rejected:
            wrong = round_.draft_parents.index(round_.accepted[-1] if round_.accepted else -1)
            pieces.append((round_.draft_texts[wrong].replace("\n", "↵"), _REJECTED))
        pieces += [(text, _MODEL) for text in round_.texts[round_.num_accepted :]]
    for text, style in pieces:
        if room > 0:
            painted.append(printable(text[:room]), style)
            room -= 0 if style == _REJECTED else len(text)
    return painted


def _result(trace: Trace) -> str:
    summary, tokens = trace.summary, len(trace.token_ids) - 1
    parts = [
        f"{number(summary.tokens_per_pass)} tokens per pass",
        f"{number(summary.acceptance_rate, '{:.0%}')} of drafts accepted",
        f"{number(ratio(tokens, summary.decode_seconds), '{:.0f}')} tokens/s",
    ]
    if summary.speedup is not None:
        parts.insert(0, f"{summary.speedup:.2f}x the speed of plain decoding")
        parts[-1] += f" (plain: {number(ratio(tokens, summary.plain_seconds or 0), '{:.0f}')})"
        if summary.divergence:
            where = summary.divergence
            parts.append(f"plain decoding differs at token {where.position + 1}, by {where.margin:.3g} in logits")
        else:
            parts.append("same text" if summary.matches_plain else "same distribution, different sample")
    drafts = f"drafted by {trace.settings['drafter']}" if trace.settings["draft_length"] else "nothing drafted"
    ran = f"{trace.model} on {trace.hardware}, {trace.dtype}; {drafts}; ended by {trace.finish_reason}"
    return f"{', '.join(parts)}\n{ran}"
