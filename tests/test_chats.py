"""Messages, a system prompt and raw text, in Python and on the command line."""

import json

import pytest
from transformers import AutoTokenizer

import specviz
from specviz import SpecvizError
from specviz.cli import main
from specviz.traces import reading
from tests import tiny

SHORT = {"max_new_tokens": 6, "baseline": False}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Yes?"},
    {"role": "user", "content": "Why?"},
]
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{% if message.role == 'tool' %}{{ raise_exception('No tools') }}{% endif %}"
    "[{{ message.role }}] {{ message.content }} [/{{ message.role }}]{% endfor %}"
)
AGENT_TEMPLATE = (
    "{{ tools | tojson if tools }}{% for turn in messages if turn.role != 'developer' %}[{{ turn.content }}"
    "{{ turn.reasoning_content if loop.revindex == 2 }}{{ turn.tool_calls | tojson if turn.tool_calls }}]{% endfor %}"
    "{{ '>' if add_generation_prompt }}{{ '<no thought>' if enable_thinking is false }}{{ chat_template }}"
)
CALL = [
    {"role": "user", "content": "Hi", "name": None},
    {"role": "assistant", "content": "Yes?", "reasoning": "The template drops this on purpose."},
    {"role": "user", "content": "Why?"},
    {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [{"function": {"name": "f"}}]},
    {"role": "tool", "content": "7", "tool_call_id": "a", "name": "f"},
]


@pytest.fixture(scope="module")
def chatting(tmp_path_factory):
    """Like Llama 2: a template of plain text, and a tokenizer that adds the first token by itself."""
    folder = tiny.save_model(tmp_path_factory.mktemp("chatting"))
    AutoTokenizer.from_pretrained(
        folder, bos_token="<end>", add_bos_token=True, chat_template=TEMPLATE
    ).save_pretrained(folder)
    return specviz.load(folder, device="cpu", backend="transformers")


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """Like Qwen3: a template that takes tools, calls, reasoning and a thinking switch."""
    folder = tiny.save_model(tmp_path_factory.mktemp("agent"))
    AutoTokenizer.from_pretrained(folder, chat_template=AGENT_TEMPLATE).save_pretrained(folder)
    return specviz.load(folder, device="cpu", backend="transformers")


def test_tools_calls_reasoning_and_a_switch_give_the_templates_own_ids(agent):
    kwargs = {"tools": [{"name": "f"}], "enable_thinking": False}
    trace = agent.generate(CALL, chat_template_kwargs=kwargs, **SHORT)
    expected = agent.tokenizer.apply_chat_template(CALL, add_generation_prompt=True, return_dict=False, **kwargs)
    assert (trace.prompt_token_ids, trace.prompt) == (expected, "Why?")
    assert seen(agent, trace) == '[{"name": "f"}][Hi][Yes?][Why?][Hm.[{"function": {"name": "f"}}]][7]><no thought>'
    assert reading.from_dict(json.loads(json.dumps(trace.to_dict())), "trace") == trace
    assert agent.generate(trace.messages, resume=trace.until(1)).token_ids == trace.token_ids


@pytest.mark.parametrize("key", ["documents", "thinking", "chat_template", "add_generation_prompt", "messages"])
def test_a_key_that_the_template_does_not_read_or_that_is_transformers_own_is_refused(agent, key):
    with pytest.raises(SpecvizError, match=f"chat_template_kwargs has '{key}'"):
        agent.generate("a", chat_template_kwargs={key: "a"})


def test_a_role_that_the_template_drops_is_refused(agent):
    with pytest.raises(SpecvizError, match="leaves out developer turns"):
        agent.generate([{"role": "developer", "content": "a"}, CHAT[1]])


def seen(engine, trace):
    return engine.tokenizer.decode(trace.prompt_token_ids)


def test_a_chat_is_templated_as_transformers_does_and_is_kept_in_the_trace(smol):
    trace = smol.generate(CHAT, **SHORT)
    expected = smol.tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=False)
    assert (trace.prompt_token_ids, trace.prompt, trace.messages) == (expected, "Why?", CHAT)
    assert reading.from_dict(json.loads(json.dumps(trace.to_dict())), "trace") == trace
    assert smol.generate(CHAT, resume=trace.until(1)).token_ids == trace.token_ids
    with pytest.raises(SpecvizError, match="other messages"):
        smol.generate(CHAT[1:], resume=trace)


@pytest.mark.parametrize(
    ("prompt", "settings", "expected"),
    [
        ("Why?", {}, "<end>[user] Why? [/user]"),
        ("Why?", {"system": ""}, "<end>[user] Why? [/user]"),
        ("Why?", {"system": "Be brief."}, "<end>[system] Be brief. [/system][user] Why? [/user]"),
        ("One, two,", {"raw": True}, "<end>One, two,"),
        ("<end>[user] Why? [/user]", {"raw": True}, "<end>[user] Why? [/user]"),
    ],
)
def test_the_model_sees_what_was_asked_for_and_a_resumed_run_sees_the_same(chatting, prompt, settings, expected):
    trace = chatting.generate(prompt, **settings, **SHORT)
    assert (seen(chatting, trace), trace.prompt, trace.messages, trace.notes) == (expected, prompt, None, [])
    assert chatting.generate(prompt, resume=trace.until(1).to_dict()).token_ids == trace.token_ids


def test_text_that_is_templated_twice_says_so(chatting, smol):
    templated = smol.tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False)
    for engine, text in [(smol, templated), (chatting, "[user] Why? [/user]")]:
        assert "turn raw on" in engine.generate(text, **SHORT).notes[-1]
        assert "turn raw on" in str(engine.bench([text], **SHORT))
    assert smol.generate(templated, raw=True, **SHORT).token_ids == smol.generate(CHAT, **SHORT).token_ids
    assert smol.generate("Is the user an assistant?", **SHORT).notes == []


@pytest.mark.parametrize(
    ("prompt", "settings", "message"),
    [
        (CHAT, {"system": "a"}, "system goes with a text prompt"),
        (CHAT, {"raw": True}, "raw goes with a text prompt"),
        ("a", {"raw": True, "system": "a"}, "one or the other"),
        ("a", {"system": "a" * 10**6}, "160-token context"),
        ("a", {"system": "\ud800"}, "system must be"),
        ([], {}, "end with a user turn"),
        (CHAT[:3], {}, "end with a user turn"),
        (CHAT[1], {}, "a list of messages, not dict"),
        (["Why?"], {}, "Message 1 needs a role and a content"),
        ([{"role": "user", "content": None}], {}, "Message 1 needs a role and a content"),
        ([{"role": "user", "content": " "}], {}, "from the user is empty"),
        ([{"role": "human", "content": "a"}], {}, "the role 'human'"),
        ([{"role": "tool", "content": "a"}, CHAT[1]], {}, r"refuses these messages \(No tools\)"),
        (CALL[-1:], {}, "end with a user turn"),
        (CALL[:3], {}, "leaves out a message's 'reasoning'"),
        ([CALL[3], CHAT[1]], {}, "leaves out a message's 'reasoning_content'"),
        ([{**CHAT[1], "name": {1}}], {}, "Message 1 holds a value that is not JSON"),
        ("a", {"chat_template_kwargs": {"tools": [{}]}}, "'tools', which the chat template does not take"),
        ("a", {"chat_template_kwargs": {"tools": ["a" * 10**6]}}, "160-token context"),
    ],
    ids=range(19),
)
def test_a_bad_chat_names_its_cause(chatting, prompt, settings, message):
    with pytest.raises(SpecvizError, match=message):
        chatting.stream_text(prompt, **settings)


def test_a_model_with_no_template_takes_one_turn_and_refuses_more(folder):
    engine = specviz.load(folder, device="cpu", backend="transformers")
    assert seen(engine, engine.generate(CHAT[-1:], **SHORT)) == "Why?"
    for prompt, settings in [(CHAT, {}), ("a", {"system": "b"})]:
        with pytest.raises(SpecvizError, match="no chat template"):
            engine.generate(prompt, **settings)


def test_the_command_line_takes_a_system_prompt_and_raw_text(chatting, capsys):
    def generate(*arguments):
        main(
            [
                "generate",
                *arguments,
                "--model",
                chatting.runner.name,
                "--backend",
                "transformers",
                "--max-new-tokens",
                "3",
            ]
        )
        return capsys.readouterr()

    for flags, settings in [(["--system", "Be brief."], {"system": "Be brief."}), (["--raw"], {"raw": True})]:
        trace = json.loads(generate("Why?", "--json", *flags).out)
        assert trace["prompt_token_ids"] == chatting.generate("Why?", **settings, **SHORT).prompt_token_ids
    assert "turn raw on" in generate("[user] Why? [/user]").err


def test_the_benchmark_answers_whole_conversations(chatting, capsys, tmp_path):
    path = tmp_path / "chats.jsonl"
    path.write_text(json.dumps({"messages": [*CHAT, {"role": "assistant", "content": "So."}]}))
    main(["bench", "--prompts", str(path), "--model", chatting.runner.name, "--json", "--max-new-tokens", "6"])
    printed = capsys.readouterr()
    assert "1 conversation, OpenAI messages" in printed.err
    size = len(chatting.generate(CHAT, **SHORT).prompt_token_ids)
    for report in [json.loads(printed.out), chatting.bench([CHAT], **SHORT).to_dict()]:
        assert [(row["prompt"], row["prompt_tokens"]) for row in report["runs"][0]["prompts"]] == [("Why?", size)]
