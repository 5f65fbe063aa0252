"""Prompt files as people and their tools save them, for `bench --prompts` and `train --text`."""

import contextlib
import csv
import gzip
import hashlib
import io
import json
import random
import sys

import openpyxl
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specviz import SpecvizError
from specviz.cli import main
from specviz.inputs import prompt_files
from specviz.training.material import Material
from tests import strategies
from tests.conftest import FIXTURES


def said(role, content):
    return {"role": role, "content": content}


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


def parse(text, name="prompts.txt", column=None):
    return prompt_files.parse(text.encode(), name, column)


def texts(text, name="prompts.txt", column=None):
    return [prompt.text for prompt in parse(text, name, column).prompts]


CHAT = [said("system", "Be brief."), said("user", "Hi"), said("assistant", "Hello"), said("user", "Why?")]
ANSWERED = [*CHAT, said("assistant", "Because.")]
SHAREGPT = [
    {"from": speaker, "value": turn["content"]}
    for speaker, turn in zip(["system", "human", "gpt", "human", "gpt"], ANSWERED, strict=True)
]
TABLE = 'id,category,prompt\n1,math,"Add 1, 2\nand ""3"""\n2,qa,Why é?\n'
DROPPED = "; dropped 1 final assistant turn"
ALPACA = {"instruction": "Sum.", "input": "1 2", "output": "3", "text": "All of it"}
LAYOUTS = [
    (TABLE, ['Add 1, 2\nand "3"', "Why é?"], "2 prompts, CSV, column prompt; left out id"),
    ("ID\tQuestion\n1\tWhy, then?\n", ["Why, then?"], "1 prompt, TSV, column question; left out id"),
    (
        '2024\tprompt\n1\t"Hi" in French?\n2\t"a',
        ['"Hi" in French?', '"a'],
        "2 prompts, TSV, column prompt; left out 2024",
    ),
    (
        "sep=;\nid;text\n1;a, b\n;\n2;\n3;c",
        ["a, b", "c"],
        "2 prompts, CSV, column text; skipped 1 title row; skipped 1 row with no prompt; left out id",
    ),
    (
        "Our prompts,,\n,,\nid,prompt,\n1,a,\nid,prompt,\n2,b,",
        ["a", "b"],
        "2 prompts, CSV, column prompt; skipped 1 title row; left out id",
    ),
    (
        "instruction,input,output\nSum.,1 2,3\nGreet.,,Hi",
        ["Sum.\n\n1 2", "Greet."],
        "2 prompts, Alpaca; left out output",
    ),
    (
        'id,messages\n1,"' + json.dumps(CHAT).replace('"', '""') + '"',
        [CHAT],
        "1 conversation, OpenAI messages; left out id",
    ),
    ('["a", "b"]', ["a", "b"], "2 prompts, JSON"),
    ('[{"prompt": "a"}, {"prompt": "b"}]', ["a", "b"], "2 prompts, JSON, field prompt"),
    (json.dumps({"data": [{"question": "a"}]}, indent=1), ["a"], "1 prompt, JSON, field question"),
    (lines({"messages": ANSWERED}, {"messages": CHAT}), [CHAT, CHAT], "2 conversations, OpenAI messages" + DROPPED),
    (json.dumps(CHAT, indent=2), [CHAT], "1 conversation, OpenAI messages"),
    (lines(CHAT, CHAT), [CHAT, CHAT], "2 conversations, OpenAI messages"),
    (lines({"url": "/v1/chat", "body": {"messages": CHAT}}), [CHAT], "1 conversation, OpenAI messages; left out url"),
    (lines({"system": "Be brief.", "messages": CHAT[1:]}), [CHAT], "1 conversation, OpenAI messages"),
    (lines([said("user", [{"type": "text", "text": "a"}])]), [[said("user", "a")]], "1 conversation, OpenAI messages"),
    (
        json.dumps([{"id": 1, "conversations": SHAREGPT}], indent=2),
        [CHAT],
        "1 conversation, ShareGPT" + DROPPED + "; left out id",
    ),
    (
        json.dumps([ALPACA, ALPACA | {"input": None}]),
        ["Sum.\n\n1 2", "Sum."],
        "2 prompts, Alpaca; left out output, text",
    ),
    (
        lines({"instruction": "Why?", "input": "", "system": "Be brief.", "history": [["Hi", "Hello"]]}),
        [CHAT],
        "1 conversation, Alpaca",
    ),
    (lines({"prompt": CHAT}), [CHAT], "1 conversation, OpenAI messages"),
    (lines({"prompt": ["a", "b"]}), ["a"], "1 prompt, JSON, field prompt, first turns"),
    (
        lines({"prompt": "a", "messages": ANSWERED, "text": "b"}),
        ["a"],
        "1 prompt, JSON, field prompt; left out messages, text",
    ),
    (lines({"turns": ["a", "b"], "prompt": "c"}), ["a"], "1 prompt, Spec-Bench, first turns; left out prompt"),
    (
        lines({"turns": ["a", "b"], "reference": ["c", "d"]}),
        ["a"],
        "1 prompt, Spec-Bench, first turns; left out reference",
    ),
    (lines({"prompt": ["a", "b"], "category": ["x", "y"]}), ["a", "b"], "2 prompts, JSON, field prompt"),
    (lines({"prompt": "Be brief.", "messages": CHAT}), [CHAT], "1 conversation, OpenAI messages; left out prompt"),
    (
        lines({"question": "a", "context": "b", "answer": "c"}),
        ["b\n\na"],
        "1 prompt, JSON, field question; left out answer",
    ),
    (lines({"query": "a", "contexts": ["b", "c"]}), ["b\n\nc\n\na"], "1 prompt, JSON, field query"),
    (lines({"query": "a", "context": {"b": 1}}), ["a"], "1 prompt, JSON, field query; left out context"),
    ("prompt,System prompt\nHi,Be brief.", [CHAT[:2]], "1 conversation, CSV, column prompt"),
    (lines({"system": "Be brief.", "prompts": ["Hi"]}), [CHAT[:2]], "1 conversation, JSON, field prompt"),
    (lines([CHAT[1] | {"weight": 1}]), [CHAT[1:2]], "1 conversation, OpenAI messages; left out prompt.weight"),
    ("category,turns\nqa,\"['a', 'b']\"", ["a"], "1 prompt, Spec-Bench, first turns"),
    (lines({"messages": repr(CHAT)}), [CHAT], "1 conversation, OpenAI messages"),
    (
        lines({"prompt": "a"}, {"prompt": None}, {"prompt": " "}, {"prompt": []}, None, {"prompt": "b"}),
        ["a", "b"],
        "2 prompts, JSON, field prompt; skipped 4 rows with no prompt",
    ),
    (
        lines({"id": 1}, {"prompt": "a"}, {"id": 3}, {"turns": [""]}),
        ["a"],
        "1 prompt, JSON, field prompt; skipped 3 rows with no prompt",
    ),
    ('[null, {"id": 1}, {"prompt": "a"}]', ["a"], "1 prompt, JSON, field prompt; skipped 2 rows with no prompt"),
    (
        lines({"question": "Why?", "examples": ["a", "b"]}),
        ["Why?"],
        "1 prompt, JSON, field question; left out examples",
    ),
    (lines({"message": "ok", "data": [{"prompt": "a"}]}), ["a"], "1 prompt, JSON, field prompt"),
    (
        lines({"turns": [{"content": "Why?", "id": 1}, {"content": "And?"}]}),
        ["Why?"],
        "1 prompt, JSON, field turns, first turns; left out turns.id",
    ),
    (
        lines({"url": "/v1/responses", "body": {"instructions": "Be brief.", "input": "Hi", "text": {"a": 1}}}),
        [CHAT[:2]],
        "1 conversation, JSON, field input; left out text, url",
    ),
    (lines({"instructions": "Be brief.", "input": CHAT[1:]}), [CHAT], "1 conversation, OpenAI messages"),
    (
        lines({"instructions": "Rhyme.", "input": [said("developer", "Be brief."), CHAT[1]]}),
        [[said("system", "Rhyme.\n\nBe brief."), CHAT[1]]],
        "1 conversation, OpenAI messages",
    ),
    (
        lines({"custom_id": "a", "params": {"system": [{"type": "text", "text": "Be brief."}], "messages": CHAT[1:]}}),
        [CHAT],
        "1 conversation, OpenAI messages; left out custom_id",
    ),
]


@pytest.mark.parametrize(("text", "prompts", "summary"), LAYOUTS, ids=range(len(LAYOUTS)))
def test_each_layout_is_known_by_its_contents_and_by_its_name(text, prompts, summary):
    for name in ("prompts.txt", "prompts.JSON" if text[0] in "[{" else "prompts.CSV"):
        assert (texts(text, name), parse(text, name).summary) == (prompts, summary)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1} what is this JSON?\nWhy?',
        '{"prompt": "x"} what is this JSON?',
        '{"a": 1,} why is this invalid?',
        '{"a": 1}\nWhat does "prompt": mean?',
        "[1, 2, 3]",
        '["a", "b"]\n["c", "d"]',
        "[INST] Why? [/INST]",
        '"Hello"\n"World',
        "prompt\nWhy?",
        "Define: answer, question\nWhy?\nHow, then?",
        "Hello, world\nHi, there",
    ],
)
def test_other_text_is_one_prompt_a_line(text):
    assert texts(text) == text.split("\n")


@pytest.mark.parametrize(
    ("row", "column"),
    [
        ({"Question": "Why?", "data": [1, 2]}, None),
        ({"query": "Why?", "examples": [{"query": "a"}, {"query": "b"}]}, None),
        ({"question": "Why?", "columns": ["prompt"], "data": [["a"], ["b"]]}, None),
        ({"ask": "Why?", "prompts": ["a", "b"]}, "ask"),
    ],
    ids=range(4),
)
def test_a_row_means_the_same_alone_as_among_others(row, column):
    assert texts(lines(row), "a.jsonl", column) * 2 == texts(lines(row, row), "a.jsonl", column) == ["Why?"] * 2


@pytest.mark.parametrize(
    "row",
    [
        {"question": None, "examples": ["a", "b"]},
        {"question": {"stem": "Why?", "id": "x7"}},
        {"question": {"text": "Why?"}, "answer": {"text": "So.", "score": 1}},
    ],
)
def test_a_lone_rows_other_values_are_never_run_as_prompts(row):
    with pytest.raises(SpecvizError, match="no prompt"):
        parse(lines(row), "a.jsonl")


def test_nan_is_an_empty_value():
    row = dict.fromkeys(["instruction", "input", "category", "temperature"], float("nan"))
    file = parse(lines(row, row | {"instruction": "Sum."}))
    assert [(each.text, each.group, each.settings) for each in file.prompts] == [("Sum.", "prompts", {})]
    assert "skipped 1 row" in file.summary


def test_a_category_is_one_however_it_is_spelled():
    rows = [{"prompt": "Why?", "category": name} for name in ("Café", "cafe\u0301", "CAFÉ ", "cafe")]
    assert [each.group for each in parse(lines(*rows)).prompts] == ["Café", "Café", "Café", "cafe"]


def test_a_temperature_may_be_written_as_a_spreadsheet_does():
    file = parse("prompt;temperature\na;5E-01\nb;.5\nc;0,5", "a.csv")
    assert [each.settings for each in file.prompts] == [{"temperature": 0.5}] * 3


def test_a_workbooks_prompts_are_found_behind_its_notes_and_a_failed_formula_is_none(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    sheet = book.create_sheet("data")
    for row in (["prompt", "score"], ["Why?", "#DIV/0!"], ["#REF!", 1]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    file = prompt_files.read(tmp_path / "a.xlsx")
    assert [each.text for each in file.prompts] == ["Why?"] == texts("prompt,score\nWhy?,#DIV/0!\n#REF!,1")
    assert "left out the sheet Sheet; skipped 1 row" in file.summary


def test_a_named_field_may_be_missing_from_a_row_or_be_the_list_of_prompts():
    assert parse(lines({"id": 1}, {"ask": "a"}), column="ask").notes == ("skipped 1 row with no prompt",)
    assert texts(lines({"text": "A quiz", "questions": ["a", "b"]}), column="questions") == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "prompts"),
    [
        ('Prompt\nWhy, then?\n"a\nb"', ["Why, then?", "a\nb"]),
        ('"Why, then?"\n"a\nb"\nHow?', ["Why, then?", "a\nb", "How?"]),
        ('"Hi" in French?\nWhy, then?\nHow?', ['"Hi" in French?', "Why, then?", "How?"]),
        ("prompt\n" + "a" * 200_000, ["a" * 200_000]),
    ],
    ids=range(4),
)
def test_a_table_may_have_one_column(text, prompts):
    assert texts(text, "prompts.csv") == prompts


def test_a_prompt_keeps_its_line_and_only_spec_benchs_groups_are_merged():
    def places(text):
        return [(prompt.group, prompt.line) for prompt in parse(text).prompts]

    assert places(TABLE) == [("math", 2), ("qa", 4)]
    assert places('[\n{"turns": ["a"], "category": "math"},\n\n{\n"prompt": "b"}]') == [("math", 2), ("prompts", 4)]
    merged = ["writing", "roleplay", "reasoning", "math", "coding", "extraction", "stem", "humanities"]
    kept = ["translation", "summarization", "qa", "math_reasoning", "rag"]
    spec_bench = lines(*({"turns": ["a"], "category": category} for category in merged + kept))
    assert [group for group, _ in places(spec_bench)] == ["conversation"] * 8 + kept


TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {}}}]
FRAME = pandas.DataFrame(
    {
        "prompt": ["Why?", 'Où est\n"Paris" ?', None, "NA"],
        "system": ["Be brief.", None, None, None],
        "category": ["a", "b", "b", "b"],
        "temperature": [0.7, None, 1.0, 0.0],
        "max_tokens": [8, None, 9, 10],
    }
)
WRITERS = {
    **{f"{orient}.json": {"orient": orient} for orient in ("records", "columns", "index", "split", "table")},
    "a.csv": {"index": False},
    "semicolons.csv": {"sep": ";", "decimal": ",", "encoding": "cp1252"},
    "a.csv.gz": {},
    "a.parquet": {},
    "a.xlsx": {},
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_table_reads_the_same_however_pandas_saved_it(tmp_path, name):
    writer = {"json": FRAME.to_json, "csv": FRAME.to_csv, "parquet": FRAME.to_parquet, "xlsx": FRAME.to_excel}
    writer[name.split(".")[1]](tmp_path / name, **WRITERS[name])
    found = prompt_files.read(tmp_path / name)
    assert [(entry.group, entry.text, entry.settings) for entry in found.prompts] == [
        ("a", [CHAT[0], CHAT[-1]], {"temperature": 0.7, "max_new_tokens": 8}),
        ("b", 'Où est\n"Paris" ?', {}),
        ("b", "NA", {"temperature": 0, "max_new_tokens": 10}),
    ]
    assert "skipped 1 row with no prompt" in found.notes


def test_parquet_holds_conversations_and_names_the_extra_that_it_needs(monkeypatch):
    data = pandas.DataFrame({"messages": [ANSWERED, CHAT[:2]]}).to_parquet()
    assert [entry.text for entry in prompt_files.parse(data, "a").prompts] == [CHAT, CHAT[:2]]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SpecvizError, match="`tables` extra"):
        prompt_files.parse(data, "a")


def test_flags_win_over_a_rows_own_request():
    body = {"messages": CHAT, "temperature": 1.2, "top_p": 0.9, "top_k": -1, "max_tokens": 8, "stop": "\n"}
    body |= {"tools": TOOLS, "model": "m"}
    found = parse(lines({"custom_id": "a", "url": "/v1/chat/completions", "body": body}))
    own = {
        "temperature": 1.2,
        "top_p": 0.9,
        "max_new_tokens": 8,
        "stop": "\n",
        "chat_template_kwargs": {"tools": TOOLS},
    }
    assert found.prompts[0].request({"temperature": None}) == (CHAT, own)
    assert found.notes == ("left out custom_id, model, url",)
    asked, given = found.prompts[0].request({"temperature": 0, "system": "Rhyme.", "chat_template_kwargs": {"a": 1}})
    assert asked == [said("system", "Rhyme."), *CHAT[1:]]
    assert given == own | {"temperature": 0, "chat_template_kwargs": {"tools": TOOLS, "a": 1}}


def test_a_thousands_mark_is_never_taken_for_a_decimal_point():
    (entry,) = parse("prompt;max_tokens;stop\na;1.000;1").prompts
    assert entry.settings == {"max_new_tokens": "1.000", "stop": "1"}  # which the settings' own check refuses


def test_tool_calls_and_their_results_are_kept_for_the_template():
    def chat(content, arguments):
        call = {"id": "1", "type": "function", "function": {"name": "tide", "arguments": arguments}}
        asking = said("assistant", content) | {"tool_calls": [call], "reasoning_content": "Look it up."}
        return [CHAT[-1], asking, said("tool", "High") | {"tool_call_id": "1"}]

    assert texts(lines({"messages": chat(None, '{"port": "Brest"}')})) == [chat("", {"port": "Brest"})]


@pytest.mark.parametrize("text", ["prompt,My Ask\na,b", '{"prompt": "a", "My Ask": "b"}'])
def test_a_named_column_wins(text):
    assert texts(text, column="my ask") == ["b"]
    with pytest.raises(SpecvizError, match=r"has no (column )?'other'; give --column one of: 'prompt'"):
        parse(text, column="other")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_prompt_files_read_the_same_however_they_were_saved(encoding, newline):
    def read(*rows):
        found = prompt_files.parse(newline.join(rows).encode(encoding), "prompts")
        return [(prompt.group, prompt.text) for prompt in found.prompts]

    assert read("", "Why é?", " ", "{x} 日本\u2028語", "") == [("prompts", "Why é?"), ("prompts", "{x} 日本\u2028語")]
    rows = '{"turns": ["a\\nb", "c"], "category": "math"}', "", '{"category": "rag", "turns": ["é"]}'
    assert read(*rows) == [("math", "a\nb"), ("rag", "é")]
    assert read(*TABLE.split("\n")) == [("math", 'Add 1, 2\nand "3"'), ("qa", "Why é?")]


@given(st.lists(st.text('ab é,;|\t"\n', min_size=1).map(str.strip).filter(bool), min_size=1), st.sampled_from(",;\t"))
def test_any_prompts_survive_a_spreadsheet(prompts, delimiter):
    csv.writer(saved := io.StringIO(), delimiter=delimiter).writerows([("id", "prompt"), *enumerate(prompts)])
    assert texts(saved.getvalue(), "prompts.csv") == texts(saved.getvalue(), "prompts.txt") == prompts


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n\n", "no prompts"),
        ("a.txt", '{"turns": ["a"]}\n{"tur', "Line 2 .* cut short"),
        ("a.txt", '[{"prompt": "a"}, {"pro', "Line 1 .* cut short"),
        ("a.txt", '{"turns": []}', "no prompts"),
        ("a.txt", '{"ask": "a"}', "--column one of: 'ask'"),
        ("a.json", "[]", "no prompts"),
        ("a.json", '[{"id": 1}, null, {"id": 2}]', "Item 1 .* no column with a usual name"),
        ("a.json", '{"question": "a", "examples": [{"question": "b"}]}', "a prompt in 'question' and others in"),
        ("a.jsonl", '{"request": {"prompt": "a"}, "response": {"text": "b"}}', "no column with a usual name"),
        ("a.json", '{"turns": [{"speaker": "bot", "text": "a"}]}', "no prompt in 'turns'"),
        ("a.json", '{"prompt": [1, 2]}', "no prompt in 'prompt'"),
        ("a.json", '{"question": "a", "text": "b"}', "question and text.*--column"),
        ("a.json", '{"prompt": "\\ud83d"}', "Line 1 .* broken character"),
        ("a.json", lines({"messages": [said("assistant", "a")]}), "Line 1 .* must end with"),
        ("a.json", lines({"messages": [said("judge", "a"), said("user", "b")]}), "role 'judge'"),
        ("a.json", lines({"messages": [said("user", [{"type": "image_url"}])]}), "Line 1 .* Message 1"),
        ("a.json", "{\"messages\": \"[{'role': 'user'}]\"}", "a list of messages"),
        ("a.csv", "id,turns\n1,['a' 'b']", "Line 2 .* no prompt in 'turns'"),
        ("a.csv", "Why is it so?\nquestion\nWho won?", "Line 2 .* could be a header or a prompt"),
        ("a.parquet", "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        ("a.parquet", "PAR1\x15", "Cannot read a.parquet as Parquet"),
        ("a.csv", "id,prompt\n", "no prompts"),
        ("a.csv", "id,ask\n1,a", "--column one of: 'id', 'ask'"),
        ("a.csv", "1,question,Why is it so?\n2,question,How?", "no column with a usual name"),
        ("a.csv", "prompt,question\na,b", "prompt and question.*--column"),
        ("a.csv", "prompt,Prompt\na,b", "several columns named 'prompt'"),
        ("a.csv", "id,prompt\n1,Why, then?", "Line 2 .* 3 cells under a header of 2"),
        ("a.csv", "id,prompt\n1,Why\nthen?", "Line 3 .* 1 cell under a header of 2"),
        ("a.csv", "prompt,id\nWhy\nthen?,1", "Line 2 .* 1 cell under a header of 2"),
        ("a.txt", "id,prompt\n1,Why, then?", "Line 2 .* 3 cells under a header of 2"),
        ("a.csv", 'id,prompt\n1,a\n2,"cut\nsho', "Line 3 .* unclosed quote"),
    ],
)
def test_a_bad_prompt_file_names_the_cause(name, text, message):
    with pytest.raises(SpecvizError, match=message):
        parse(text, name)


@pytest.mark.parametrize(
    ("data", "message"),
    [("なぜ空は青いのですか。".encode("shift_jis"), "save it as UTF-8"), (gzip.compress(b"Why?")[:-5], "damaged gzip")],
    ids=["encoding", "gzip"],
)
def test_bytes_that_are_not_text_are_refused(data, message):
    with pytest.raises(SpecvizError, match=message):
        prompt_files.parse(data, "prompts")


_SAMPLES = [text for text, *_ in LAYOUTS]
_VALUES = strategies.json_values(["prompt", "turns", "messages", "role", "content", "user", "instruction", "data"])


@settings(max_examples=200)
@given(
    st.binary()
    | strategies.spliced(_SAMPLES)
    | strategies.with_a_value_replaced([text for text in _SAMPLES if text[0] in "[{" and "\n" not in text], _VALUES)
    | _VALUES.map(lambda value: json.dumps(value).encode()),
    st.sampled_from(["a.txt", "a.csv", "a.json"]),
    st.sampled_from([None, None, "prompt", ""]),
)
def test_any_bytes_are_read_or_refused(data, name, column):
    with contextlib.suppress(SpecvizError):
        for prompt in prompt_files.parse(data, name, column).prompts:
            last = said("user", prompt.text) if isinstance(prompt.text, str) else prompt.text[-1]
            assert last["role"] == "tool" or (last["role"] == "user" and last["content"].strip())


@pytest.mark.parametrize("piece", ["[", '{"prompt":', '"', ",", " ", '"a",\n', "prompt,", '{"prompt": "a"}'])
@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.json"])
def test_a_long_repetition_ends(piece, name):
    """Long enough that a reader of quadratic time would hang."""
    text = "[" * (piece == '"a",\n') + piece * (200_000 // len(piece))
    with contextlib.suppress(SpecvizError):
        assert parse(text, name).prompts


def test_bench_says_what_it_read(tmp_path, capsys):
    (path := tmp_path / "mine.csv").write_text('id,ask\n1,"a\nb"\n2,c\n')
    flags = "--column ask --max-new-tokens 4 --no-stock --json --device cpu"
    main(["bench", "--prompts", str(path), "--model", str(FIXTURES / "model"), *flags.split()])
    printed = capsys.readouterr()
    assert json.loads(printed.out)["runs"][0]["groups"]["all"]["prompts"] == 2
    assert "2 prompts, CSV, column ask; left out id" in printed.err


def material_of(folder, **files):
    paths = [folder / name.replace("_", ".") for name in files]
    for path, text in zip(paths, files.values(), strict=True):
        path.write_text(text, encoding="utf-8")
    return Material.read(paths)


def test_training_takes_whole_prompts_beside_excerpts_of_plain_text(tmp_path):
    material = material_of(tmp_path, a_jsonl=lines({"messages": ANSWERED}), b_csv=TABLE, c_txt="notes")
    drawn = [material.prompt(random.Random(seed)) for seed in range(20)]
    assert {json.dumps(prompt) for prompt in drawn} == set(map(json.dumps, [CHAT, *texts(TABLE)]))
    assert (material.prompt_share, material.excerpt(random.Random(0), 99)) == (3 / 4, "notes")
    assert [summary.split(": ")[-1] for summary in material.summaries[1:]] == [
        "2 prompts, CSV, column prompt; left out id.",
        "plain text.",
    ]


def test_the_digest_follows_the_prompts_and_not_their_layout(tmp_path):
    as_json, as_table = material_of(tmp_path, a_json='["a", "b"]'), material_of(tmp_path, a_csv="prompt\na\nb")
    assert as_json.digest == as_table.digest != material_of(tmp_path, a_json='["a", "c"]').digest


@pytest.mark.parametrize(
    ("name", "text"),
    [("a_txt", "one\n  two"), ("a_json", '{\n  "port": 80\n}'), ("a_csv", "x,y\n1,2"), ("a_c", "{\n  int x;\n}")],
)
def test_text_with_no_prompts_in_it_trains_as_plain_text_with_the_released_digest(tmp_path, name, text):
    material = material_of(tmp_path, **{name: text})
    assert material.prompt_share == 0
    assert material.digest == hashlib.sha256(repr([text.split("\n")]).encode()).hexdigest()


def test_training_refuses_a_damaged_prompt_file(tmp_path):
    with pytest.raises(SpecvizError, match="Line 2"):
        material_of(tmp_path, a_jsonl='{"prompt": "a"}\n{"pro')


def test_training_names_the_settings_that_it_does_not_use(tmp_path):
    material = material_of(tmp_path, a_jsonl=lines({"prompt": "a", "temperature": 1}))
    assert material.summaries[0].endswith("training does not use the rows' temperature.")
