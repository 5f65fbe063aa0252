"""Writing a site into a folder that may hold an earlier one, and files of its owner's."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from specviz.errors import SpecvizError
from specviz.system import files

INVENTORY = "specviz-files.sha256"
"""Lists what an export wrote, as `sha256sum` would. A file is ours to replace only while it is still as listed."""
_NAMED = "index.html", "README.md"  # every other path holds a hash of its contents


def _line(name: str, data: bytes) -> str:
    return f"{hashlib.sha256(data).hexdigest()}  {name}"


def _ours(folder: Path) -> list[str]:
    inventory = folder / INVENTORY
    lines = files.read_bytes(inventory).decode(errors="replace").splitlines() if inventory.is_file() else []
    paths = {name: folder / name for name in (line.partition("  ")[2] for line in lines)}
    inside = [name for name, path in paths.items() if path.is_file() and folder.resolve() in path.resolve().parents]
    return [name for name in inside if _line(name, files.read_bytes(paths[name])) in lines]


def check(folder: Path) -> None:
    """Before any long work, refuse a folder that cannot be written, or where a file of its owner's would be lost."""
    if folder.exists() and not folder.is_dir():
        raise SpecvizError(f"{folder} is a file, and a site is a folder; choose another place.")
    files.check_output(folder / INVENTORY if folder.exists() else folder)
    ours = _ours(folder)
    if taken := [name for name in _NAMED if os.path.lexists(folder / name) and name not in ours]:
        raise SpecvizError(f"The site would replace {folder / taken[0]}, which is your own or edited; move it away.")


def write(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write all or nothing. The page goes in place last, and what only the earlier site used is then removed."""
    check(folder)
    stale = [folder / name for name in _ours(folder) if name not in contents]
    inventory = "".join(f"{_line(name, data)}\n" for name, data in contents.items()).encode()
    folders = {folder / parent for name in contents for parent in Path(name).parents}
    emptied = {path for path in folders if not path.exists()} | {path.parent for path in stale}
    try:
        for path in sorted(folders):
            path.mkdir(exist_ok=True)
        with ExitStack() as moves:  # which are made in reverse, once every file has been written beside its place
            for name, data in {"index.html": b"", **contents, INVENTORY: inventory}.items():
                moves.enter_context(files.replacing(folder / name)).write_bytes(data)
        for path in stale:
            path.unlink()
    except OSError as error:
        raise SpecvizError(f"Cannot write {folder} ({error.strerror}); choose another place.") from error
    finally:
        for path in sorted(emptied, reverse=True):
            with suppress(OSError):  # it is not empty
                path.rmdir()
