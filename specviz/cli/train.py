"""`specviz train`: make heads, showing progress."""

import argparse
import json
import shlex
from typing import Any

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from specviz.inputs.prompt_files.contents import counted
from specviz.system.printing import console, printable
from specviz.training import evaluate, recipe
from specviz.training.material import Material
from specviz.training.run import train

_LOG_EVERY = 0.05  # of the whole, where there is no terminal to draw a bar on


def run(arguments: argparse.Namespace) -> None:
    messages, logged = console(stderr=True), -1.0
    material = Material.read(arguments.text, arguments.column) if arguments.text else None
    unsaid = list(material.summaries) if material else []
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=messages, disable=not messages.is_terminal, refresh_per_second=1) as progress:
        task = progress.add_task("Starting", total=1)

        def show(share: float, text: str) -> None:
            nonlocal logged
            working = text.startswith(("Writing", "Fitting"))
            while unsaid and working:  # not sooner, so that an error stays one line
                messages.print(printable(unsaid.pop(0)))
            progress.update(task, completed=share, description=text)
            if progress.disable and working and share - logged >= _LOG_EVERY:
                messages.print(f"{share:4.0%} {text}")
                logged = share

        try:
            report = train(
                arguments.trained,
                arguments.out,
                arguments.minutes,
                drafter=arguments.drafter,
                material=material,
                device=arguments.device,
                dtype=arguments.dtype,
                overwrite=arguments.overwrite,
                show=show,
                recipe=recipe.parse(arguments.recipe),
                texts=arguments.keep_texts,
            )
        except KeyboardInterrupt:
            messages.print("Interrupted. Run the same command again to go on from here.")
            raise
    if report is None:  # another process reports
        return
    if arguments.json:
        print(json.dumps(report))
        return
    loading = shlex.join(["--model", arguments.trained, "--heads", str(arguments.out)])
    for line in findings(report):
        print(line)
    print(printable(f"Try them: specviz {loading}"))
    print(printable(f"Measure them: specviz bench {loading} --drafter {arguments.drafter},lookup"))


def findings(report: dict[str, Any]) -> list[str]:
    """What a training's report shows, in words."""
    ours, lookup, tokens = report["tokens_per_pass"], report["lookup_tokens_per_pass"], report["held_out_tokens"]
    if ours is None:
        lines = [
            f"No figure for tokens per pass: it needs {evaluate.MIN_TOKENS:,} held-out tokens from "
            f"{evaluate.MIN_ANSWERS} answers or more, and had {tokens:,} from {report['held_out_answers']}.",
            "These heads may do worse than lookup, which needs no training. More --minutes write more text.",
        ]
    else:
        lines = [
            f"On {tokens:,} held-out tokens, with a chain of {report['draft_length']}:",
            f"  {ours:.2f} tokens per pass (lookup: {lookup:.2f})",
            f"  acceptance by position: {', '.join(f'{share:.0%}' for share in report['acceptance_by_position'])}",
        ]
        if lookup >= ours:
            lines.append(
                f"Lookup does {'better than' if lookup > ours else 'as well as'} these heads, and needs no training. "
                "Use --drafter lookup, or train for more --minutes."
            )
    if report["looping_answers"]:
        looping = counted(report["looping_answers"], "held-out answer")
        lines.append(f"The model looped in {looping}. Only the text before a loop was counted.")
    return lines
