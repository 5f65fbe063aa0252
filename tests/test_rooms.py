"""The page's modules live in rooms, and their imports point one way."""

import re
from graphlib import CycleError, TopologicalSorter

import pytest

from specviz.player.resources import ROOMS, STATIC

WITHOUT_DOM = ("model", "session")
DOM = re.compile(r"\b(document|window|location|navigator|localStorage|sessionStorage)\.\w")


def read(static):
    """Each module's source, by its path."""
    return {path: path.read_text(encoding="utf-8") for path in static.rglob("*.js") if "node_modules" not in path.parts}


def imports(path, source, *, with_types):
    code = source if with_types else re.sub(r"/\*.*?\*/", "", source, flags=re.DOTALL)
    return {(path.parent / name).resolve() for name in re.findall(r'(?:from |import ?\(?)"(\.[^"]+)"', code)}


def faults(static):
    def room(path):
        return path.relative_to(static).parts[0]

    modules = read(static)
    for path, source in modules.items():
        if room(path) not in ROOMS:
            yield f"{path.name} is in no room"
            continue
        for target in imports(path, source, with_types=True):
            if ROOMS.index(room(target)) > ROOMS.index(room(path)):
                yield f"{path.name} imports from {room(target)}, a later room"
        if room(path) in WITHOUT_DOM and DOM.search(source):
            yield f"{path.name} uses the DOM"
    try:
        TopologicalSorter({path: imports(path, text, with_types=False) for path, text in modules.items()}).prepare()
    except CycleError as error:
        yield f"a cycle: {sorted({path.name for path in error.args[1]})}"


def test_every_module_imports_only_from_its_own_room_and_earlier_ones():
    assert list(faults(STATIC.resolve())) == []


def test_every_style_sheet_and_piece_of_markup_is_in_a_room():
    paths = [*STATIC.rglob("*.css"), *STATIC.rglob("*.html")]
    assert {path.relative_to(STATIC).parts[0] for path in paths} <= set(ROOMS)


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ({"main.js": ""}, "main.js is in no room"),
        ({"model/a.js": 'import { b } from "../stage/b.js";'}, "a.js imports from stage, a later room"),
        ({"model/a.js": '/** @type {import("../page/b.js").B} */'}, "a.js imports from page, a later room"),
        ({"session/a.js": "document.title = 1;"}, "a.js uses the DOM"),
        ({"dom/a.js": 'import "./b.js";', "dom/b.js": 'import "./a.js";'}, "a cycle: ['a.js', 'b.js']"),
    ],
)
def test_the_check_finds(tmp_path, files, fault):
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    assert list(faults(tmp_path.resolve())) == [fault]
