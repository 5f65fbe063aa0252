"""Which peers `specviz bench --peers` runs: transformers and llama.cpp, each plain and with its own ways to draft."""

from contextlib import ExitStack
from functools import partial

from transformers import GenerationConfig

from specviz.bench.stock import STOCK, Peer, Stock
from specviz.decoding.runner import Runner
from specviz.errors import SpecvizError, first_line
from specviz.loading.checkpoint import read_weights

_LOOKUP_TOKENS = 10


def transformers_peers(runner: Runner, assistant: str | None) -> dict[str, Peer]:
    """`generate` alone, with prompt lookup, and with the `assistant` as its draft model if there is one."""
    stock = Stock(runner)
    peers: dict[str, Peer] = {STOCK: stock.run}
    peers[f"{STOCK}, prompt lookup"] = partial(stock.run, lookup_tokens=_LOOKUP_TOKENS)
    if assistant:
        draft_model = read_weights(assistant, runner.model.device, runner.model.dtype)
        draft_model.generation_config = GenerationConfig()
        peers[f"{STOCK}, assistant model"] = partial(stock.run, draft_model=draft_model)
    return peers


def all_peers(
    runner: Runner, assistant: str | None, longest: int, stack: ExitStack
) -> tuple[dict[str, Peer], list[str]]:
    """The peers that can run on texts of up to `longest` tokens, and a note on any that cannot."""
    peers = transformers_peers(runner, assistant)
    missing = [] if assistant else ["The assistant model was left out: name a smaller model with --draft-model."]
    name = "llama.cpp"
    try:
        from specviz.bench.peers.llama_cpp import LlamaCpp

        theirs = LlamaCpp(runner, longest, stack)
        peers |= theirs.peers()
        if assistant:
            name = "llama.cpp F16, draft model"
            peers[name] = theirs.drafted_by(assistant)
    except ImportError:
        missing.append("llama.cpp was left out: install the `peers` extra.")
    except SpecvizError as error:
        missing.append(f"{name} was left out: {first_line(error)}.")
    return peers, missing
