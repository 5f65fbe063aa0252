"""Reading files, and writing them whole or not at all."""

import errno
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from specviz.errors import SpecvizError

_PROBE_BYTES = 2**16


def read_bytes(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SpecvizError(f"Cannot read {path} ({error.strerror}); check the path.") from error


def check_output(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """Before any long work, refuse an output that cannot be written, or that is one of the command's inputs."""
    for given in filter(None, inputs):
        if os.path.exists(path) and os.path.exists(given) and os.path.samefile(path, given):
            raise SpecvizError(f"Writing {path} would overwrite its own input, {given}; choose another place.")
    with _temporary_for(path) as temporary:
        temporary.write_bytes(bytes(_PROBE_BYTES))


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, whose contents become those of `path` if the block ends well.

    A link is written through, and an existing file keeps its owner and its mode.
    """
    with _temporary_for(path) as temporary:
        yield temporary
        target = Path(path).resolve()
        if not os.path.exists(path):
            temporary.replace(target)
        elif target.is_file() and (old := target.stat()).st_nlink == 1:
            with suppress(PermissionError, AttributeError):  # only root can give a file away, and not on Windows
                os.chown(temporary, old.st_uid, old.st_gid)
            shutil.copymode(target, temporary)
            temporary.replace(target)
        else:  # a device, a pipe, or a file with a second name
            Path(path).write_bytes(temporary.read_bytes())


@contextmanager
def _temporary_for(path: str | Path) -> Iterator[Path]:
    """An empty file that is no more public than `path`, on the same disk."""
    try:
        mode, target = 0o666, Path(os.path.realpath(path))
        with suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
            if stat.S_ISDIR(mode):
                raise OSError(errno.EISDIR, "it is a folder")
            if not (mode & 0o222 and os.access(path, os.W_OK)):
                raise OSError(errno.EACCES, "it is read-only")
            if not stat.S_ISREG(mode):
                mode, target = 0o600, Path(tempfile.gettempdir(), target.name)
        temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
        temporary.touch(stat.S_IMODE(mode) | 0o600, exist_ok=False)
        try:
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise SpecvizError(f"Cannot write {path} ({error.strerror}); choose another place.") from error


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")
