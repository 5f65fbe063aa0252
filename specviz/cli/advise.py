"""`specviz advise`: the best draft length for the acceptance in a file."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from rich import box
from rich.table import Table

from specviz.advice import advise
from specviz.system import files
from specviz.system.printing import console, printable


def run(arguments: argparse.Namespace) -> None:
    piped = arguments.file == "-"
    data = sys.stdin.buffer.read() if piped else files.read_bytes(arguments.file)
    advice = advise(data, "The input" if piped else arguments.file, arguments.draft_cost, arguments.verify_cost)
    if arguments.json:
        print(json.dumps(advice))
        return
    out, rounds = console(), f", {advice['rounds']:,} rounds" if advice["rounds"] else ""
    out.print(printable(f"Read {advice['source']}{rounds}."))
    out.print(f"k drafts cost 1 + k({advice['draft_cost']:g} + {advice['verify_cost']:g}) passes.\n")
    out.print(_table(advice), "", soft_wrap=False)
    for line in [*_verdict(advice), *advice["notes"]]:
        out.print(printable(line))


def _table(advice: dict[str, Any]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in ("length", "last draft\naccepted", "tokens\nper pass", "speedup\nin theory"):
        table.add_column(column, justify="right")
    table.add_column()
    tokens = advice["tokens_per_pass"]
    for length, speedup in enumerate(advice["speedup"]):
        accepted = f"{tokens[length] - tokens[length - 1]:.1%}" if length else "-"
        remark = "extrapolated" if length > advice["measured_length"] else "best" * (length == advice["best_length"])
        table.add_row(str(length), accepted, f"{tokens[length]:.2f}", f"{speedup:.2f}x", remark)
    return table


def _verdict(advice: dict[str, Any]) -> list[str]:
    best, flags = advice["best_length"], advice["flags"]
    if not best:
        return ["Best length: 0. At these costs no draft pays for itself, so turn speculation off."]
    return [
        f"Best measured length: {best}, at {advice['speedup'][best]:.2f}x in theory.",
        f"  vLLM       {flags['vllm']} (keep your config's other keys)",
        f"  llama.cpp  {flags['llama.cpp']}",
        *filter(None, [advice["hint"]]),
    ]
