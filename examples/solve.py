"""Print the homework notebook with its solutions filled in.

python examples/solve.py > examples/solved.ipynb
"""

import json
import re
from pathlib import Path
from typing import Any


def handed_out() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("write-a-drafter.ipynb").read_bytes())


def solutions() -> dict[str, str]:
    """The code that replaces each cell, by the cell's id."""
    source = Path(__file__).with_name("solutions.py").read_text(encoding="utf-8")
    _, *parts = re.split(r"^# %% (\S+)\n", source, flags=re.MULTILINE)
    return {name: code.strip() for name, code in zip(parts[::2], parts[1::2], strict=True)}


def solved() -> dict[str, Any]:
    notebook, filled_in = handed_out(), solutions()
    for cell in notebook["cells"]:
        cell["source"] = filled_in.get(cell["id"], cell["source"])
    return notebook


if __name__ == "__main__":
    print(json.dumps(solved(), indent=1))
