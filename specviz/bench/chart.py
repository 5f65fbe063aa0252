"""A benchmark's tokens per second as a bar chart, in one HTML file that works offline."""

from __future__ import annotations

import html
from typing import Any

from plotly import graph_objects

from specviz.bench.report import ALL


def chart(report: dict[str, Any]) -> str:
    bars = [(f"specviz, {run['name']}", run["groups"][ALL]["tokens_per_second"], "#0b7a75") for run in report["runs"]]
    bars.append(("specviz, plain", report["runs"][0]["groups"][ALL]["plain_tokens_per_second"], "#7fbfbb"))
    bars += [(peer["name"], peer["groups"][ALL]["tokens_per_second"], "#8b93a1") for peer in report["peers"]]
    timed = sorted((bar for bar in bars if bar[1]), key=lambda bar: bar[1])  # an answer of one token has no speed
    names, rates, colours = ([bar[part] for bar in timed] for part in range(3))
    figure = graph_objects.Figure(
        graph_objects.Bar(x=rates, y=names, orientation="h", marker_color=colours, texttemplate="%{x:.0f}"),
        layout={
            "title": html.escape(f"{report['model']} on {report['hardware']}", quote=False),
            "xaxis_title": "new tokens per second, one request at a time",
            "template": "plotly_white",
        },
    )
    return str(figure.to_html(include_plotlyjs=True))
