"""A benchmark's results: bench.json, and the one table that a terminal and a notebook show of it."""

import copy
import html
import io
from collections.abc import Callable, Collection
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from specviz.system.printing import number, printable

ALL = "all"
PLAIN = "plain decoding"
"""The name under which no drafting at all is recommended."""
_NOTHING = number(None)
Figures = dict[str, Any]


def _speedup(row: Figures) -> str:
    error = row.get("speedup_error")
    return number(row.get("speedup"), "{:.2f}x") + ("" if error is None else f" ±{error:.2f}")


def verdict(recommendation: Figures) -> str:
    """The recommendation in words, as the table and the chart give it."""
    ties = f" Too close to call: {'; '.join(recommendation['tied'])}." if recommendation["tied"] else ""
    if recommendation["draft_length"] == 0:
        return f"Recommended: {PLAIN}, since no draft pays on these prompts.{ties}"
    return f"Recommended: {recommendation['name']}, at {_speedup(recommendation)}.{ties}"


_COLUMNS: dict[str, Callable[[Figures], str]] = {
    "tokens\nper pass": lambda row: number(row.get("tokens_per_pass")),
    "drafts\naccepted": lambda row: number(row.get("acceptance_rate"), "{:.0%}"),
    "speedup": _speedup,
    "tokens/s": lambda row: number(row["tokens_per_second"], "{:.1f}"),
    "plain\ntokens/s": lambda row: number(row.get("plain_tokens_per_second"), "{:.1f}"),
    "same\ntext": lambda row: number(row.get("matches_plain", row.get("matches_ours")), f"{{}}/{row['prompts']}"),
}


class Report:
    """A benchmark's results. It prints as a table, and `to_dict()` is bench.json."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data, self._sections = data, _sections(data)
        rows = [row for _, section in self._sections for row in section.values()]
        self._columns = {name: cell for name, cell in _COLUMNS.items() if any(cell(row) != _NOTHING for row in rows)}

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self._data)

    def print(self, out: Console, already_said: Collection[str] = ()) -> None:
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
        table.add_column(overflow="fold")
        for name in self._columns:
            table.add_column(name, justify="right", no_wrap=True)
        for heading, section in self._sections:
            if heading:
                table.add_row(Text(printable(heading), "bold"))
            for name, row in section.items():
                table.add_row(Text(printable(f"  {name}" if heading else name)), *self._cells(row))
            table.add_section()
        out.print(Text(printable(self._title()) + "\n"), soft_wrap=True)
        out.print(table, "", soft_wrap=False)
        for line in self._remarks():
            if line not in already_said:
                out.print(Text(printable(line)), soft_wrap=True)

    def __repr__(self) -> str:
        text = io.StringIO()
        self.print(Console(file=text, width=120, color_system=None, force_jupyter=False))
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        def tag(name: str, text: str, attributes: str = "") -> str:
            return f"<{name}{attributes}>{html.escape(printable(text))}</{name}>"

        rows = []
        for heading, section in self._sections:
            if heading:
                rows.append(tag("th", heading, f' colspan="{len(self._columns) + 1}" style="text-align: left"'))
            for name, row in section.items():
                label = tag("td", name, ' style="text-align: left"')
                rows.append(label + "".join(tag("td", cell) for cell in self._cells(row)))
        head = "".join(tag("th", name.replace("\n", " ")) for name in ["", *self._columns])
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{tag("p", self._title())}'  # a $ in a category is no formula
            f'<table style="margin-left: 0"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
            f"{tag('p', ' '.join(self._remarks()))}</div>"
        )

    def _cells(self, row: Figures) -> list[str]:
        return [cell(row) for cell in self._columns.values()]

    def _title(self) -> str:
        return "{model} on {hardware}, {dtype}, {compute_path} backend".format_map(self._data)

    def _remarks(self) -> list[str]:
        runs, remarks = self._data["runs"], []
        if best := self._data["recommendation"]:
            remarks.append(verdict(best))
        if any(run["groups"][ALL]["speedup_error"] is not None for run in runs):
            remarks.append("± is the standard error over prompts.")
        if kernel := runs[0]["groups"][ALL]["plain_over_stock"]:
            remarks.append(
                f"Our plain decoding over stock transformers: {kernel:.2f}x. "
                "That is not speculation, nor part of the speedup."
            )
        return [*remarks, *self._data["notes"]]


def _sections(data: dict[str, Any]) -> list[tuple[str, dict[str, Figures]]]:
    """Each heading with its rows. One run has a row for each group; several stand together under each group."""
    runs, groups = data["runs"], data["runs"][0]["groups"]
    if len(groups) == 1:
        sections = [("", {run["name"]: run["groups"][ALL] for run in runs})]
    elif len(runs) == 1:
        sections = [(runs[0]["name"], groups)]
    else:
        sections = [(group, {run["name"]: run["groups"][group] for run in runs}) for group in groups]
    peers = {peer["name"]: peer["groups"][ALL] for peer in data["peers"]}
    return [*sections, ("other engines", peers)] if peers else sections
