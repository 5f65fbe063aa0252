"""Bytes to text: Unicode and Windows-1252 are read as they are, and other code pages are refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz import SpecvizError
from specviz.advice import advise
from specviz.inputs import prompt_files
from specviz.system.encodings import decode
from specviz.training.material import Material

ROOTS = "\n".join(f"What is √{number}?" for number in range(2, 12))
PRODUCTS = "\n".join(f"{number} × {number + 1} = ?" for number in range(40))
ENGLISH = "Why is the sky blue?\n" * 15_000
RUSSIAN = "Почему небо голубое?"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize(
    "text",
    [ROOTS, PRODUCTS, "é", "GIF89a is what? √", "<meta charset='windows-1252'> é", "\b\b\x1b[0m", ENGLISH + "√"],
    ids=range(7),
)
def test_unicode_is_read_as_it_is(text, encoding):
    assert decode(text.encode(encoding), "a") == text


@settings(max_examples=200)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")), st.sampled_from(["utf-8", "utf-16"]))
def test_any_unicode_is_read_as_it_is(text, encoding):
    assert decode(text.encode(encoding), "a") == text


@pytest.mark.parametrize(
    "text",
    [
        PRODUCTS,
        "1 × 2 = ?",
        "café",
        "Convert 30°C to °F",
        "What is 5 ÷ 2?\nWhat is ½ of 3²?",
        "It’s “fine” — at €5…",
        "Où est Paris\xa0? «\xa0été\xa0»",
        "Perché il cielo è blu?",
        "„Viel Spaß“ mit Äpfeln",
        ENGLISH + "Who was Gödel?",
        "Is 30°C in °F over 80?\n" * 10,
        "What do §§ 12 and 13 say?",
    ],
    ids=range(12),
)
def test_windows_1252_is_read(text):
    assert decode(text.encode("cp1252"), "a") == text


@pytest.mark.parametrize(
    "data",
    [
        RUSSIAN.encode("cp1251"),
        RUSSIAN.encode("koi8-r"),
        (ENGLISH + RUSSIAN).encode("cp1251"),
        "为什么天空是蓝色的".encode("gbk"),
        "なぜ空は青いのですか。".encode("euc-jp"),
        "하늘은 왜 파란가요?".encode("cp949"),
        "Dlaczego niebo jest błękitne? Proszę wyjaśnić.".encode("cp1250"),
        "Proč je obloha modrá? Vysvětlete to dítěti.".encode("cp1250"),
        "Gökyüzü neden mavidir? Teşekkürler, değil mi?".encode("cp1254"),
        "Où est Paris ? À côté de l'été".encode("mac-roman"),
        "What does 饺子 mean?".encode("gbk"),
        "What does 김치 mean?".encode("cp949"),
        "What does спасибо mean?".encode("koi8-r"),
        "Why é?\n".encode() + "Why é?\n".encode("cp1252"),
        ROOTS.encode()[:-4],
        b"Why?\0\0\0\x01",
    ],
    ids=range(16),
)
def test_what_would_be_garbled_is_refused(data):
    with pytest.raises(SpecvizError, match="save it as UTF-8"):
        decode(data, "a")


@pytest.mark.parametrize(("text", "encoding"), [(ROOTS, "utf-8"), (PRODUCTS, "cp1252")], ids=["utf-8", "cp1252"])
def test_prompts_and_training_text_are_read_alike(tmp_path, text, encoding):
    (path := tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert [entry.text for entry in prompt_files.read(path).prompts] == text.split("\n")
    assert Material.read([path]).digest == Material([text]).digest


@pytest.mark.parametrize("other", [RUSSIAN.encode("cp1251"), "█▌".encode()[1:], b"\0" * 9], ids=range(3))
def test_a_logs_figures_are_read_whatever_else_it_holds(other):
    line = (
        b"\nSpecDecoding metrics: Mean acceptance length: 2.40, Accepted: 1400 tokens, Drafted: 2000 tokens, "
        b"Per-position acceptance rate: 0.800, 0.600"
    )
    assert advise(other + line)["acceptance_by_position"] == [0.8, 0.6]
