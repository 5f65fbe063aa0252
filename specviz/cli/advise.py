"""`specviz advise`: the best draft length for the acceptance in a file."""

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
    costs = arguments.draft_cost, arguments.verify_cost, arguments.round_cost
    advice = advise(data, "The input" if piped else arguments.file, *costs)
    if arguments.json:
        print(json.dumps(advice))
        return
    loads = {"idle": advice, "busy": advice["busy"]} if advice["busy"] else {"": advice}
    once = f" + {advice['round_cost']:g}" if advice["round_cost"] else ""
    out = console()
    out.print(printable(f"Read {advice['source']}, {advice['rounds']:,} rounds.\n"))
    out.print(_table(advice, loads), "", soft_wrap=False)
    for name, load in loads.items():
        cost = f"k drafts cost 1{once} + k({advice['draft_cost']:g} + {load['verify_cost']:g}) passes."
        out.print(f"If the server is {name}, {cost}" if name else cost, *_verdict(load), "", sep="\n")
    out.print(*map(printable, advice["notes"]), sep="\n")


def _table(advice: dict[str, Any], loads: dict[str, Any]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    speedups = [f"speedup\nif {name}" if name else "speedup\nin theory" for name in loads]
    for column in ("length", "last draft\naccepted", "tokens\nper pass", *speedups):
        table.add_column(column, justify="right")
    table.add_column()
    tokens, measured = advice["tokens_per_pass"], advice["acceptance_by_position"]
    for length in range(len(tokens)):
        share = measured[length - 1] if length <= len(measured) else tokens[length] - tokens[length - 1]
        accepted = f"{share:.1%}" if length else "-"
        best = [f"best {name}".strip() for name, load in loads.items() if load["best_length"] == length]
        remark = "extrapolated" if length > advice["measured_length"] else ", ".join(best)
        cells = [f"{load['speedup'][length]:.2f}x" for load in loads.values()]
        table.add_row(str(length), accepted, f"{tokens[length]:.2f}", *cells, remark)
    return table


def _verdict(load: dict[str, Any]) -> list[str]:
    best, flags = load["best_length"], load["flags"]
    if not best:
        return ["Best length: 0. At these costs no draft pays for itself, so turn speculation off."]
    return [
        f"Best length that the data covers: {best}, at {load['speedup'][best]:.2f}x in theory.",
        f"  vLLM       {flags['vllm']} (keep your config's other keys)",
        f"  llama.cpp  {flags['llama.cpp']}",
        *filter(None, [load["hint"]]),
    ]
