"""`specviz bench`: run the benchmark and print its tables."""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.progress import Progress
from rich.table import Table

from specviz import files, prompt_files
from specviz.assets import ASSETS, smaller_sibling
from specviz.cli.arguments import given_settings
from specviz.cli.terminal import console, load_engine, number, printable
from specviz.drafters import catalogue
from specviz.errors import SpecvizError, first_line

if TYPE_CHECKING:
    from specviz.engine.engine import Engine
    from specviz.measuring.bench import Variant
    from specviz.measuring.peers import Peer


def run(arguments: argparse.Namespace) -> None:
    prompt_file = prompt_files.read(arguments.prompts or ASSETS / "prompts.jsonl", arguments.column)
    prompts = prompt_file.prompts
    variants = _variants(given_settings(arguments))
    out = arguments.out or (Path() if arguments.peers else None)
    if out:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpecvizError(f"Cannot make the folder {out} ({error.strerror}); choose another --out.") from error
    engine = load_engine(arguments)
    from specviz.measuring import bench, chart

    planned, encoded, longest = bench.plan(engine, prompts, variants)
    peers, missing = _peers(engine, arguments, longest)
    messages = console(stderr=True)
    if arguments.prompts:
        messages.print(printable(f"Read {arguments.prompts}: {prompt_file.summary}."))
    with Progress(console=messages, transient=True, auto_refresh=False, disable=not messages.is_terminal) as progress:
        task = progress.add_task("Measuring", total=len(prompts))
        report = bench.bench(engine, encoded, planned, peers, lambda: progress.update(task, advance=1, refresh=True))
    report["notes"] += missing
    if arguments.json:
        print(json.dumps(report))
    else:
        _print(report)
    if out:
        files.write_text(out / "bench.json", json.dumps(report, indent=1) + "\n")
        files.write_text(out / "bench.html", chart.chart(report))
        messages.print(printable(f"Wrote {out / 'bench.json'} and {out / 'bench.html'}."))


def _variants(given: dict[str, Any]) -> list[Variant]:
    """Every drafter at every length. Beside a list of lengths, a tree is one more entry."""
    lengths, tree = given.get("draft_length", ["auto"]), given.get("tree", False)
    shapes = [(length, tree and len(lengths) == 1) for length in lengths]
    if tree and len(lengths) > 1:
        shapes.append(("auto", True))
    return [  # parsed now, to refuse bad input before the wait for the model
        catalogue.parse({"seed": 0, **given, "drafter": drafter, "draft_length": length, "tree": branching})
        for drafter in given.get("drafter", [None])
        for length, branching in shapes
    ]


def _peers(engine: Engine, arguments: argparse.Namespace, longest: int) -> tuple[dict[str, Peer], list[str]]:
    """The peers that can run, and a note on any that cannot."""
    from specviz.measuring.peers import transformers_peers

    if not (arguments.stock or arguments.peers):
        return {}, []
    assistant = arguments.draft_model or smaller_sibling(engine.name)
    peers = transformers_peers(engine, arguments.peers, assistant)
    if not arguments.peers:
        return peers, []
    missing = [] if assistant else ["The assistant model was left out: name a smaller model with --draft-model."]
    try:
        from specviz.measuring.llama_cpp import llama_cpp_peers

        peers |= llama_cpp_peers(engine, longest)
    except ImportError:
        missing.append("llama.cpp was left out: install the `peers` extra.")
    except SpecvizError as error:
        missing.append(f"llama.cpp was left out: {first_line(error)}.")
    return peers, missing


def _with_error(row: dict[str, Any]) -> str:
    return number(row["speedup"], "{:.2f}x") + number(row["speedup_error"], " ±{:.2f}").rstrip("-")


def _share(count: int | None, row: dict[str, Any]) -> str:
    return number(count, f"{{}}/{row['prompts']}")


_COLUMNS: dict[str, Callable[[dict[str, Any]], str]] = {
    "tokens\nper pass": lambda row: number(row["tokens_per_pass"]),
    "speedup": _with_error,
    "tokens/s": lambda row: number(row["tokens_per_second"], "{:.1f}"),
    "plain\ntokens/s": lambda row: number(row["plain_tokens_per_second"], "{:.1f}"),
    "stock\ntokens/s": lambda row: number(row["stock_tokens_per_second"], "{:.1f}"),
    "same as\nplain": lambda row: _share(row["matches_plain"], row),
}


def _table(first: str, *columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for column in columns:
        table.add_column(column, justify="right", no_wrap=True)
    return table


def _print(report: dict[str, Any]) -> None:
    out = console()
    out.print(
        printable(f"{report['model']} on {report['hardware']}, {report['dtype']}, {report['compute_path']} backend\n")
    )
    for run_ in report["runs"]:
        table = _table(run_["name"], *_COLUMNS)
        for group, row in run_["groups"].items():
            table.add_row(printable(group), *(cell(row) for cell in _COLUMNS.values()))
        out.print(table, "", soft_wrap=False)
    if report["peers"]:
        table = _table("peer", "tokens/s", "same as ours")
        for peer in report["peers"]:
            row = peer["groups"]["all"]
            table.add_row(peer["name"], number(row["tokens_per_second"], "{:.1f}"), _share(row["matches_ours"], row))
        out.print(table, "", soft_wrap=False)
        kernel = number(report["runs"][0]["groups"]["all"]["plain_over_stock"], "{:.2f}x")
        out.print(
            f"Our plain decoding over stock transformers: {kernel}. That is not speculation, nor part of the speedup."
        )
    if best := report["recommendation"]:
        ties = f" Too close to call: {'; '.join(best['tied'])}." if best["tied"] else ""
        out.print(f"Recommended: {best['name']}, at {_with_error(best)}.{ties}")
    out.print("± is the standard error over prompts.")
    for note in report["notes"]:
        out.print(printable(note))
