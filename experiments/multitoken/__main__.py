"""`python -m experiments.multitoken`: remake the byte model, rerun the experiment or one study, or measure memory."""

import argparse
import json

from experiments.multitoken import byte_model, experiment, memory, planning
from specviz.system import files
from specviz.system.assets import ASSETS, BYTE_MODEL

_STUDIES = {"planning": (planning.study, "planning.json"), "layer-heads": (experiment.study, "experiment.json")}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m experiments.multitoken", description=__doc__)
    parser.add_argument("job", choices=["model", "experiment", *_STUDIES, "memory"])
    match parser.parse_args().job:
        case "model":
            model, recipe = byte_model.train(byte_model.STEPS)
            byte_model.save(model, recipe, ASSETS / "models" / BYTE_MODEL, ASSETS / "heads" / BYTE_MODEL)
        case "memory":
            print(*memory.peaks(), sep="\n")
        case job:
            for name, (study, recording) in _STUDIES.items():
                if job in (name, "experiment"):
                    files.write_text(ASSETS / "recordings" / recording, json.dumps(study()) + "\n")


if __name__ == "__main__":
    main()
