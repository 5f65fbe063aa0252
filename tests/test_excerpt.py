"""What is posted holds no text or token of a hidden turn, beyond what the answer itself says."""

import base64
import gzip
import html
import json
import re

import pytest
from transformers import AutoTokenizer

import specviz
from specviz.player import compact, excerpt
from specviz.player.resources import RECORDINGS
from tests import tiny

SECRET = "ZQ#7XJ@9KW"  # the tiny model has a token for each byte
MASK = f" {excerpt.MASK}"
HIDING_PLACES = {
    "system": ("Why?", {"system": SECRET}),
    "earlier turn": (
        [{"role": role, "content": text} for role, text in [("user", SECRET), ("assistant", "No."), ("user", "Why?")]],
        {},
    ),
}


@pytest.fixture(scope="module")
def chatting(tmp_path_factory):
    """A tiny model with a chat template, which is also its own draft model."""
    folder = tiny.save_model(tmp_path_factory.mktemp("chatting"))
    template = "{% for message in messages %}[{{ message.content }}]{% endfor %}"
    AutoTokenizer.from_pretrained(folder, chat_template=template).save_pretrained(folder)
    return specviz.load(folder, device="cpu", draft_model=folder)


def unpacked(page):
    return json.loads(gzip.decompress(base64.b64decode(re.search('"packed":"(.*?)"', page)[1])))


def recording(name):
    return json.loads((RECORDINGS / f"{name}.json").read_bytes())


def with_settings(trace, **settings):
    return {**trace, "settings": {**trace["settings"], **settings}}


def records(trace):
    """Each round and each chain of the draft table, with its drafts' parents and the answer from there on."""
    for round_ in trace["rounds"]:
        yield round_, round_["draft_parents"], round_["token_ids"]
    for start, chain in enumerate((trace.get("draft_table") or {"chains": []})["chains"], 1):
        yield chain, range(-1, len(chain["draft_ids"]) - 1), trace["token_ids"][start:]


def assert_only_the_answer_is_spelled(posted):
    """Every real token must end a branch that is the answer's own from its root, and all the others are masks."""
    for record, parents, answer in records(posted):
        branches = [[]]
        for token, parent in zip(record["draft_ids"], parents, strict=True):
            branches.append([*branches[parent + 1], token])
        tokens = list(zip(branches[1:], record["draft_texts"], strict=True))
        for branch, position in zip(branches, record["positions"], strict=True):
            if position:
                assert position["choice"] in [each["id"] for each in position["candidates"]]
                tokens += [([*branch, each["id"]], each["text"]) for each in position["candidates"]]
        for branch, text in tokens:
            assert text == MASK if branch[-1] < 0 else branch == answer[: len(branch)]
        assert all(source in (None, {}) for source in record["draft_sources"])


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_secret_that_was_drafted_and_rejected_is_not_in_the_file_or_the_notebook(chatting, tmp_path, place):
    def blurt(token_ids, count):
        """It spells the secret with no recorded source, as heads and draft models do."""
        return chatting.runner.tokenizer.encode(SECRET)[:count]

    prompt, settings = HIDING_PLACES[place]
    trace = chatting.generate(prompt, drafter=blurt, draft_length=10, max_new_tokens=14, tunable=True, **settings)
    assert "".join(trace.rounds[0].draft_texts) == "".join(trace.draft_table.chains[0].draft_texts) == SECRET

    trace.save(tmp_path / "run.html", compact=True)
    for page in (tmp_path / "run.html").read_text(encoding="utf-8"), html.unescape(trace._repr_html_()):
        posted = unpacked(page)
        assert_only_the_answer_is_spelled(posted)
        assert (posted["prompt"], posted["token_ids"]) == ("Why?", trace.token_ids)
        assert posted["rounds"][0]["draft_texts"] == [MASK] * 10
        assert SECRET not in page + json.dumps(posted)


@pytest.mark.parametrize(
    "settings",
    [
        {"drafter": "lookup", "draft_length": 6, "tunable": True},
        {"drafter": "early-exit", "tree": True},
        {"drafter": "early-exit", "draft_length": 5, "temperature": 1, "rule": "rejection", "seed": 1},
        {"drafter": "model", "draft_length": 5, "tunable": True},
    ],
    ids=["copied", "tree", "rejection", "all accepted"],
)
def test_masks_leave_the_shape_of_every_round(chatting, cheap_drafts, settings):
    trace = chatting.generate("Why?", system=SECRET, max_new_tokens=16, **settings).to_dict()
    posted, open_ = excerpt.of(trace), excerpt.of(with_settings(trace, system=None))
    assert_only_the_answer_is_spelled(posted)
    assert any(record["draft_ids"] for record, _, _ in records(posted))
    for (ours, _, _), (theirs, _, _) in zip(records(posted), records(open_), strict=True):
        changed = {name for name in theirs if ours[name] != theirs[name]}
        assert changed <= {"draft_ids", "draft_texts", "positions"}
        assert sum(token >= 0 for token in ours["draft_ids"]) == ours["num_accepted"]


@pytest.mark.parametrize(
    "hide",
    [
        lambda trace: with_settings(trace, chat_template_kwargs={"tools": [{"name": SECRET}]}),
        lambda trace: trace | {"prompt": "a" * excerpt.PROMPT_CHARACTERS + SECRET},
        lambda trace: trace | {"messages": [{"role": "user", "content": trace["prompt"], "name": SECRET}]},
        lambda trace: (
            trace | {"messages": [{"role": "user", "content": trace["prompt"]}, {"role": "tool", "content": SECRET}]}
        ),
    ],
    ids=["tools", "cut off", "a message's field", "a tool's turn"],
)
def test_any_text_that_the_player_leaves_out_is_hidden(hide):
    page = compact.page(hide(recording("ordinary")))
    assert_only_the_answer_is_spelled(unpacked(page))
    assert (SECRET in page + json.dumps(unpacked(page)), "private text" in page) == (False, True)


def test_a_run_with_nothing_hidden_shows_every_draft():
    trace = recording("ordinary")
    page = compact.page(trace | {"messages": [{"role": "user", "content": trace["prompt"]}]})
    for (ours, _, _), (theirs, _, _) in zip(records(unpacked(page)), records(trace), strict=True):
        assert (ours["draft_ids"], ours["draft_texts"]) == (theirs["draft_ids"], theirs["draft_texts"])
    assert "private text" not in page


@pytest.mark.parametrize("model", [f"/home/{SECRET}/tiny/", f"C:\\Users\\{SECRET}\\tiny"])
def test_only_listed_fields_are_posted(model):
    def with_a_new_field(value):
        if isinstance(value, dict):
            return {"added_later": SECRET} | {key: with_a_new_field(each) for key, each in value.items()}
        return list(map(with_a_new_field, value)) if isinstance(value, list) else value

    trace = with_settings(recording("ordinary"), stop=[SECRET]) | {"model": model, "notes": [SECRET]}
    trace["rounds"][0] |= {"replanned": True, "divergence": {"position": 1, "margin": 0.1}}
    posted = excerpt.of(with_a_new_field(trace))
    assert (SECRET in json.dumps(posted), "prompt_token_ids" in posted) == (False, False)
    assert (posted["model"], posted["rounds"][0]["replanned"]) == ("tiny", True)
