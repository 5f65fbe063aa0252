"""A benchmark's speedup and acceptance by position, as one HTML file that works offline."""

import html
from itertools import cycle
from typing import Any

from plotly import colors, graph_objects, subplots

from specviz.bench import ranking
from specviz.bench.report import ALL, verdict


def chart(report: dict[str, Any]) -> str:
    config = {"displaylogo": False, "toImageButtonOptions": {"format": "svg", "filename": "bench"}}
    return str(figure(report).to_html(include_plotlyjs=True, config=config))


def figure(report: dict[str, Any]) -> graph_objects.Figure:
    """The Plotly figure of a report. Each run's speedup is over the plain decoding that was timed beside it.

    Where no plain decoding was timed, tokens per pass takes the speedup's place.
    """
    plots = subplots.make_subplots(cols=3 if report["peers"] else 2, horizontal_spacing=0.1)
    drafters = dict.fromkeys(run["name"].rpartition(", ")[0] for run in report["runs"])
    palette = dict(zip(drafters, cycle(colors.qualitative.D3)))
    lengths = [run["settings"]["draft_length"] for run in report["runs"]]
    longest = max((length for length in lengths if length != "auto"), default=0)
    gap = 1 + longest / 8  # room for the labels of auto, which stands to the right of the lengths
    places = {f"length {k}": k for k in range(longest + 1)} | {"auto": longest + gap, "auto tree": longest + 2 * gap}
    own = {run["name"]: run["groups"][ALL] for run in report["runs"]}
    is_timed = any(row["speedup"] for row in own.values())
    points = {run["name"]: _speedup(run) if is_timed else _tokens_per_pass(run) for run in report["runs"]}
    for drafter, colour in palette.items():
        rows = {shape: own[f"{drafter}, {shape}"] for shape in places if f"{drafter}, {shape}" in own}
        style = {"name": html.escape(drafter), "legendgroup": drafter, "marker_color": colour, "line_color": colour}
        fixed = [shape for shape in rows if shape.startswith("length")]
        for shapes, mode in [(fixed, "lines+markers"), ([shape for shape in rows if shape not in fixed], "markers")]:
            x, y = [places[shape] for shape in shapes], [points[f"{drafter}, {shape}"][0] for shape in shapes]
            errors = {"array": [points[f"{drafter}, {shape}"][1] for shape in shapes]}
            plots.add_scatter(x=x, y=y, error_y=errors, mode=mode, showlegend=False, row=1, col=1, **style)
        shape = (fixed if longest else list(rows))[-1]
        style["name"] = html.escape(f"{drafter} (acceptance at {shape})")
        plots.add_scatter(x0=1, y=rows[shape]["acceptance_by_position"], mode="lines+markers", row=1, col=2, **style)
    plots.add_hline(1, line_dash="dot", line_width=1, row=1, col=1)
    shown = [shape for shape in places if any(name.endswith(shape) for name in own)]
    labels = [shape.removeprefix("length ").replace(" ", "<br>") for shape in shown]
    plots.update_layout(
        title=html.escape(f"{report['model']} on {report['hardware']}", quote=False),
        template="simple_white",
        height=480,
        legend={"orientation": "h", "y": -0.25},
        xaxis={"title": "draft length", "tickvals": [places[shape] for shape in shown], "ticktext": labels},
        yaxis={"title": f"{'speedup' if is_timed else 'tokens per pass'} (± standard error)", "rangemode": "tozero"},
        xaxis2={"title": "position in the draft", "dtick": 1},
        yaxis2={"title": "rounds accepted this far", "range": [0, 1.02], "tickformat": ".0%"},
    )
    if report["recommendation"]:
        plots.update_layout(title_subtitle_text=html.escape(verdict(report["recommendation"]), quote=False))
    if report["peers"]:
        _add_engines(plots, report)
    return plots


def _speedup(run: dict[str, Any]) -> tuple[float | None, float | None]:
    """A run's speedup, and its standard error over the prompts."""
    return run["groups"][ALL]["speedup"], run["groups"][ALL]["speedup_error"]


def _tokens_per_pass(run: dict[str, Any]) -> tuple[float | None, float | None]:
    """A run's tokens per pass and its standard error. Like a speedup, it is a ratio of two sums over the prompts."""
    tokens_and_passes = [
        (row["tokens"], row["tokens"] / row["tokens_per_pass"]) for row in run["prompts"] if row["tokens"]
    ]
    return run["groups"][ALL]["tokens_per_pass"], ranking.standard_error(tokens_and_passes)


def _add_engines(plots: graph_objects.Figure, report: dict[str, Any]) -> None:
    """The peers beside our best run, and beside that run's own plain decoding."""
    best = max(
        report["runs"], key=lambda run: [run["groups"][ALL][key] or 0 for key in ("speedup", "tokens_per_second")]
    )
    rates = {peer["name"]: peer["groups"][ALL]["tokens_per_second"] for peer in report["peers"]}
    if plain := best["groups"][ALL]["plain_tokens_per_second"]:
        rates["specviz, plain"] = plain
    rates[html.escape(f"specviz, {best['name']}")] = best["groups"][ALL]["tokens_per_second"]
    bars = {"x": list(rates.values()), "text": list(rates), "orientation": "h", "marker_color": "lightgrey"}
    plots.add_bar(**bars, showlegend=False, row=1, col=3)
    plots.update_layout(xaxis3_title="tokens per second", yaxis3_showticklabels=False)
