"""For each kind of tokenizer, the pieces of a text add up to the whole, however its tokens arrive."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer as Source
from tokenizers import decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import specviz
from specviz.decoding.text import Text
from specviz.inputs.settings import Settings
from specviz.loading.tokenizer import Detokenizer, Tokenizer
from tests import tiny

SPECIAL = ["<unk>", "<end>", "<mark>"]
WORDS = ["ok", " ok", "a", " ", "  ", "\n", ".", " .", "'s", "é", "🎉", "🎈", "\ufffd"]
BYTES = sorted(set("".join(WORDS).encode()))


def ids(names):
    return {name: index for index, name in enumerate(dict.fromkeys([*SPECIAL, *names]))}


def byte_level():
    """GPT-2, Llama 3, Qwen. A token may end one character and begin the next."""
    split = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    letters, emoji = (split.pre_tokenize_str(text)[0][0] for text in ("".join(WORDS), " 🎉🎈"))
    merges = [("o", "k"), (emoji[4], emoji[5]), (emoji[0], emoji[1])]
    source = Source(models.BPE(ids([*letters, *map("".join, merges)]), merges, unk_token="<unk>"))
    source.pre_tokenizer, source.decoder = split, decoders.ByteLevel()
    return source


def byte_fallback():
    """Llama 2, Mistral. A newline and an emoji are bytes, and a run of bytes is decoded as one."""
    vocabulary = ids([*(f"<0x{byte:02X}>" for byte in BYTES), *"▁oka.'s", "ok", "▁ok", "▁▁"])
    source = Source(
        models.BPE(vocabulary, [("o", "k"), ("▁", "ok"), ("▁", "▁")], unk_token="<unk>", byte_fallback=True)
    )
    source.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    source.decoder = decoders.Sequence(steps)
    return source


def word_piece():
    source = Source(models.WordPiece(ids([*"a.'sé🎉", "ok", "n't", "##ok", "##a", "##s", "##🎈"]), unk_token="<unk>"))
    source.pre_tokenizer, source.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    return source


def unigram():
    source = Source(models.Unigram([(name, -1.0) for name in ids([*"▁a.'sé🎉\n", "ok", "▁ok", "▁a", "▁▁"])], 0))
    source.pre_tokenizer, source.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    return source


def wrapped(source):
    return PreTrainedTokenizerFast(
        tokenizer_object=source, unk_token="<unk>", eos_token="<end>", additional_special_tokens=["<mark>"]
    )


@pytest.fixture(scope="module", params=[byte_level, byte_fallback, word_piece, unigram])
def tokenizer(request):
    return Tokenizer(wrapped(request.param()), [1])


@pytest.fixture(scope="module")
def speaker(tokenizer, tmp_path_factory):
    """A random model of that tokenizer, with a few rows that spell nothing, as padded vocabularies have."""
    sizes = {"vocab_size": len(tokenizer.source) + 2, "eos_token_id": 1, "bos_token_id": 1, "pad_token_id": 1}
    folder = tiny.save_model(tmp_path_factory.mktemp("speaker"), num_hidden_layers=1, **sizes)
    tokenizer.source.save_pretrained(folder)
    return specviz.load(folder, device="cpu", backend="transformers")


def spell(tokenizer, tokens, cuts):
    detokenizer, edges = Detokenizer(tokenizer), sorted({0, *cuts, len(tokens)})
    return [piece for start, end in pairwise(edges) for piece in detokenizer.add(tokens[start:end], end == len(tokens))]


@settings(max_examples=100)
@given(st.data())
def test_the_pieces_add_up_to_decode(tokenizer, data):
    word = st.sampled_from(WORDS).map(lambda text: tokenizer.encode(text))
    noise = st.tuples(st.integers(0, len(tokenizer.source)), st.sampled_from([1, 1, 1, 13]))
    stretches = data.draw(
        st.lists(word | word.map(lambda own: own[1:]) | noise.map(lambda n: n[1] * [n[0]]), min_size=8)
    )
    tokens = [token for stretch in stretches for token in stretch]
    cuts = data.draw(st.just(range(len(tokens))) | st.sets(st.integers(0, len(tokens))))
    pieces = spell(tokenizer, tokens, cuts)
    assert (len(pieces), "".join(pieces)) == (len(tokens), tokenizer.decode(tokens))


def test_a_newline_and_then_emoji_are_neither_repeated_nor_lost():
    tokenizer = Tokenizer(wrapped(byte_fallback()), [1])
    tokens = tokenizer.encode("ok\n🎉🎈 ok")
    assert spell(tokenizer, tokens, []) == ["ok", "\n", "", "", "", "🎉", "", "", "", "🎈", " ok"]
    assert "".join(spell(tokenizer, tokens, range(len(tokens)))) == "ok\n🎉🎈 ok"


def test_part_of_a_character_is_labelled_with_its_bytes():
    level, fallback = (Tokenizer(wrapped(source()), [1]) for source in (byte_level, byte_fallback))
    labels = [level.label(token) for token in level.encode(" 🎉🎈ok")]
    assert labels == [" ‹F0›", "‹9F›", "‹8E›", "‹89 F0›", "‹9F›", "‹8E›", "‹88›", "ok"]  # noqa: RUF001
    assert [fallback.label(token) for token in fallback.encode("ok\né")] == [" ok", "\n", "‹C3›", "‹A9›"]  # noqa: RUF001


@pytest.mark.parametrize(
    ("stop", "num_tokens", "text"),
    [("<mark>", 2, "a"), (".<mark>", 4, "a"), ("<mark>s", 5, "a."), ("<mark>.<mark>", 4, "a"), ("mark", 6, "a.sa")],
)
def test_a_stop_string_may_hold_special_tokens(stop, num_tokens, text):
    tokenizer = Tokenizer(wrapped(byte_level()), [1])
    ours = Text([0], tokenizer, Settings(stop=stop), context=99)
    for token in tokenizer.encode("a<mark>.<mark>sa"):
        if not ours.finish_reason:
            assert text.startswith(ours.before_any_stop(ours.written()))  # what has been streamed
            ours.append(token)
    assert (len(ours.new_tokens), ours.written()) == (num_tokens, text)


@pytest.mark.slow
@given(st.data(), st.integers(0, 10**6), st.integers(1, 40), st.integers(0, 5))
def test_streamed_text_is_generates_with_stop_strings_and_resumed(speaker, data, seed, budget, length):
    how = {"temperature": 3, "seed": seed, "max_new_tokens": budget, "draft_length": length, "baseline": False}
    whole = speaker.generate("ok a", **how)
    assert whole.spelled() == whole.text == speaker.tokenizer.decode(whole.token_ids, skip_special_tokens=True)

    def oracle(token_ids, count):
        return whole.token_ids[len(token_ids) - len(whole.prompt_token_ids) :]

    excerpts = [whole.text[start : start + size] for start in range(len(whole.text)) for size in (1, 2, 5)]
    stops = st.tuples(st.sampled_from([*excerpts, "<mark>"]), st.sampled_from(["", "", "never"])).map("".join)
    how |= {"stop": data.draw(st.lists(stops, max_size=2)), "drafter": oracle}
    trace = speaker.generate("ok a", **how)
    assert "".join(speaker.stream_text("ok a", **how)) == trace.text
    assert trace.spelled().startswith(trace.text)
    assert not any(stop in trace.text for stop in how["stop"])

    cut_short = speaker.generate("ok a", **{**how, "max_new_tokens": data.draw(st.integers(1, budget))})
    for earlier in (trace.until(data.draw(st.integers(0, len(trace.rounds)))), cut_short):
        assert "".join(speaker.stream_text("ok a", resume=earlier, **how)) == trace.text
        assert speaker.generate("ok a", resume=earlier, **how).spelled() == trace.spelled()


def test_text_streams_from_its_first_token_and_ends_before_a_stop_string(smol):
    how = {"max_new_tokens": 24, "baseline": False, "draft_length": 2}
    text = smol.generate("Why is the sky blue?", **how).text
    pieces = list(smol.stream_text("Why is the sky blue?", stop=text[40:50], **how))
    assert text.startswith("The sky")
    assert ("".join(pieces), len(pieces) > 2, all(pieces)) == (text[:40], True, True)
