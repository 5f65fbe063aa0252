"""From the bytes of a file that a person saved to its text."""

import re

import chardet

from specviz.errors import SpecvizError

_WESTERN = "cp1252"
# Offered every encoding, chardet misreads a third of short Windows-1252 files. So it chooses among these alone.
_READ = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", _WESTERN]
_REFUSED = ["cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp932", "gb18030", "big5"]
_REFUSED += ["euc-jp", "euc-kr", "koi8-r", "cp866", "mac-roman", "cp850"]
_CLEAR_LEAD = 0.025  # in chardet's confidence; chance alone gives some other code page a smaller one
# One character between spaces, even doubled, is no evidence: Italian's è is a Russian word too, and §§ is in GBK.
_LONE_CHARACTER = re.compile(rb"(?<!\S)([\x80-\xff])\1?(?!\S)")
_PIECE_OF_UTF_8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2[\x80-\xbf]{2}|(?:[\xc4-\xef][\x80-\xbf]{1,2}){2}")


def decode(data: bytes, name: str, only_ascii_matters: bool = False) -> str:
    """The text, with every line ending made `\\n`. Bytes that would come out garbled are refused.

    A reader that looks only at English words and numbers, as in a server's log, need refuse nothing.
    """
    found = chardet.detect(data, include_encodings=_READ, max_bytes=len(data) + 1, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    text = data.decode(encoding, errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    if not only_ascii_matters and ("\0" in text or not _is_in(encoding, data)):
        raise SpecvizError(f"{name} is not wholly text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8.")
    return text


def _is_in(encoding: str, data: bytes) -> bool:
    """Nearly any bytes are valid Windows-1252, so there the text must also read no better in another code page."""
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    if encoding != _WESTERN:
        return True
    lines = dict.fromkeys(_LONE_CHARACTER.sub(b"", line) for line in data.splitlines() if not line.isascii())
    if not (evidence := b"".join(line + b"\n" for line in lines if not line.isascii())):
        return True
    guesses = chardet.detect_all(evidence, ignore_threshold=True, include_encodings=[_WESTERN, *_REFUSED])
    reading = evidence.decode(_WESTERN)
    alike = [each for each in guesses if evidence.decode(each["encoding"] or _WESTERN, "replace") == reading]
    lead = max(each["confidence"] for each in guesses) - max((each["confidence"] for each in alike), default=0)
    return lead < _CLEAR_LEAD and not _PIECE_OF_UTF_8.search(evidence)
