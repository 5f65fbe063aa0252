"""Compiled code on disk, kept so that a damaged file is only compiled again.

Numba's own cache trusts its files. An empty one, as after a full disk, raises on every later start, and a changed byte
is run as machine code. So Numba still decides what to keep, and these files keep it. That takes private names
of Numba. If they change, Numba's own cache is used.
"""

import pickle
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.serialize import dumps

from specviz.errors import SpecvizError
from specviz.system import files

_VERSIONS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
_CHECKSUM_BYTES = sha256().digest_size


class CheckedFiles:
    """One function's compiled code: a file for each key, which is Numba's name for the argument types and the CPU.

    A file begins with a checksum of its key and its contents. There is no index that processes could disagree about.
    """

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name

    def load(self, key: Any) -> Any:
        """What was saved under this key, or None if it is missing or damaged."""
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(contents) if checksum == self._checksum(key, contents) else None

    def save(self, key: Any, code: Any) -> None:
        """Keep the code if the disk allows. Otherwise the next start compiles it again."""
        contents = dumps(code)  # type: ignore[no-untyped-call]
        with suppress(SpecvizError), files.replacing(self._path(key)) as temporary:
            temporary.write_bytes(self._checksum(key, contents) + contents)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{self._checksum(key, b'').hex()[:16]}.nbc"

    def _checksum(self, key: Any, contents: bytes) -> bytes:
        return sha256(repr((_VERSIONS, self._name, key)).encode() + contents).digest()


def keep_checked(dispatcher: Any, name: str) -> None:
    """Have a function that was made with `njit(cache=True)` keep its code in `CheckedFiles` of this name."""
    with suppress(AttributeError):
        dispatcher._cache._cache_file = CheckedFiles(dispatcher.stats.cache_path, name)
