"""The files and facts that the page is made of, for serving and for export alike."""

import base64
import json
import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from specviz.drafters.catalogue import FACTORIES
from specviz.drafters.function import UsersFunction
from specviz.drafters.trained import TrainedFactory
from specviz.inputs.settings import Settings
from specviz.system.assets import ASSETS

STATIC = Path(__file__).parent / "static"
RECORDINGS = ASSETS / "recordings"
PLOTLY = Path(getattr(find_spec("plotly"), "origin", "")).parent / "package_data" / "plotly.min.js"
ROOMS = ("model", "sources", "session", "dom", "stage", "form", "panels", "inside", "lesson", "page", "hosts")
"""The folders of `static`. A module imports only from its own room and earlier ones, and later styles win."""
PAGE_SHEETS = [f"{room}/*.css" for room in ROOMS[:-1]]
COMPACT_SHEETS = ["dom/base.css", "stage/*.css", "hosts/compact.css"]
_FONTS = [("specviz sans", "inter.woff2", "100 900"), ("specviz serif", "source-serif.woff2", "400")]


def markup() -> str:
    """The whole page. The form takes its limits, defaults and options from the schema of `Settings`, which it holds."""
    page = re.sub(r"<!-- (\S+\.html) -->", lambda include: text(include[1]), text("page/page.html"))
    # In base64, because Gradio reads braces and backslashes in markup as a template's.
    schema = base64.b64encode(json.dumps(Settings.model_json_schema()["properties"]).encode()).decode()
    return page.replace('data-schema=""', f'data-schema="{schema}"', 1)


def styles(patterns: Iterable[str] = PAGE_SHEETS) -> str:
    """The style sheets that match, in order. In a room, the sheet that is named after it comes first."""
    sheets = [
        path
        for pattern in patterns
        for path in sorted(STATIC.glob(pattern), key=lambda path: (path.stem != path.parent.name, path))
    ]
    return "\n".join([*(_font_face(*font) for font in _FONTS), *map(text, sheets)])


def drafters(functions: Iterable[str] = ()) -> dict[str, dict[str, object]]:
    """What the page says of each kind of drafter, and of the host's own `functions`, by name."""
    own: dict[str, dict[str, object]]
    own = {name: {"label": name, "explanation": UsersFunction.explanation} for name in functions}
    return own | {
        name: {
            "label": factory.label,
            "explanation": factory.explanation,
            "trained": issubclass(factory, TrainedFactory),
        }
        for name, factory in FACTORIES.items()
    }


def text(name: str | Path) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _font_face(family: str, file: str, weights: str) -> str:
    """The font itself goes in the style sheet, so that an export needs nothing beside it."""
    data = base64.b64encode((STATIC / "fonts" / file).read_bytes()).decode()
    return f'@font-face {{ font-family: "{family}"; font-weight: {weights}; src: url(data:font/woff2;base64,{data}) }}'
