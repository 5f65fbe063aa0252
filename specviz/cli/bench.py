"""`specviz bench`: run the benchmark and print its table."""

import argparse
import json
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from rich.progress import Progress

from specviz.bench.plan import Plan, Workload, variants
from specviz.cli.arguments import given_settings
from specviz.cli.terminal import load_runner, load_sets_of_heads
from specviz.errors import SpecvizError
from specviz.system import files
from specviz.system.assets import smaller_sibling
from specviz.system.printing import console, printable


def run(arguments: argparse.Namespace) -> None:
    # Bad input is refused before the wait for the model.
    given = given_settings(arguments)
    workload, compared = Workload.read(arguments.prompts, arguments.column), variants(given)
    out = arguments.out or (Path() if arguments.peers else None)
    if out:
        try:
            out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise SpecvizError(f"Cannot make the folder {out} ({error.strerror}); choose another --out.") from error
        for name in ("bench.json", "bench.html"):
            files.check_output(out / name, [arguments.prompts])
    heads = load_sets_of_heads(arguments) if len(arguments.sets_of_heads) > 1 else {}
    runner = heads[arguments.heads] if heads else load_runner(arguments)
    from specviz.bench import chart
    from specviz.bench import measure as bench
    from specviz.bench.peers import lineup
    from specviz.bench.stock import STOCK, Stock

    plan = Plan.make(runner, workload, compared, given, heads)
    messages = console(stderr=True)
    for note in workload.notes:
        messages.print(printable(note))
    progress = Progress(console=messages, transient=True, auto_refresh=False, disable=not messages.is_terminal)
    with ExitStack() as stack, redirect_stdout(sys.stderr):  # a user's drafter may print
        if arguments.peers:
            assistant = arguments.draft_model or smaller_sibling(runner.name)
            peers, missing = lineup.all_peers(runner, assistant, plan.longest, stack)
        else:
            peers, missing = {STOCK: Stock(runner).run} if arguments.stock else {}, []
        stack.enter_context(progress)
        task = progress.add_task("Measuring", total=len(plan.questions))
        report = bench.bench(runner, plan, peers, missing, lambda: progress.update(task, advance=1, refresh=True))
    try:
        if arguments.json:
            print(json.dumps(report.to_dict()))
        else:
            report.print(console(), already_said=[*runner.notes, *workload.notes])
    finally:  # the table and the files each survive the other's failure
        if out:
            files.write_text(out / "bench.json", json.dumps(report.to_dict(), indent=1) + "\n")
            files.write_text(out / "bench.html", chart.chart(report.to_dict()))
    if out:
        messages.print(printable(f"Wrote {out / 'bench.json'} and {out / 'bench.html'}."))
