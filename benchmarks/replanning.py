"""How near a replanned run's speedup is to a real run's: `python -m benchmarks.replanning [MODEL]`.

Each prompt is run once as tunable, and then really at each length.
"""

import sys

import specviz
from specviz.bench.plan import Workload
from specviz.traces.trace import DraftTable

LENGTHS = (1, 2, 4, 8, 16)
EVERY = 4  # of our own prompts


def replanned_speedup(table: DraftTable, length: int) -> float:
    """As the page works it out, in player/static/replan.js."""
    index, seconds = 0, table.drafter_prefill_seconds
    while index < len(table.chains):
        chain = table.chains[index]
        size = min(length, len(chain.draft_ids))
        seconds += table.seconds[size]
        index += min(chain.num_accepted, size) + 1
    return table.plain_seconds * len(table.chains) / seconds


def main() -> None:
    engine, errors = specviz.load(*sys.argv[1:2]), list[float]()
    print(f"{engine}\nReplanned / real speedup at lengths {LENGTHS}:")
    for entry in Workload.of(None).entries[::EVERY]:
        table, cells = engine.generate(entry.text, tunable=True).draft_table, []
        for length in LENGTHS if table else ():
            assert table
            replanned = replanned_speedup(table, length)
            real = engine.generate(entry.text, draft_length=length).summary.speedup or 1.0
            errors.append(abs(replanned / real - 1))
            cells.append(f"{replanned:.2f} / {real:.2f}")
        print(f"{entry.group:12}", *cells, sep="   ", flush=True)
    within = sum(error <= 0.1 for error in errors)
    print(f"Off by {sum(errors) / len(errors):.1%} on average and {max(errors):.1%} at most.")
    print(f"{within} of {len(errors)} are within 10%.")


if __name__ == "__main__":
    main()
