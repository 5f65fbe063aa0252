"""Heads on disk: `heads.json` beside bfloat16 safetensors shards. docs/formats.md has the fields."""

import hashlib
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import torch as safetensors

from specviz.backends.base import LAST
from specviz.errors import SpecvizError, first_line
from specviz.heads.chained import Head, Shape
from specviz.heads.layers import Layer, LayerShape
from specviz.heads.residual import ResidualHeads, ResidualShape
from specviz.heads.terms import Calibration
from specviz.loading.setup import LoadedModel
from specviz.system import files
from specviz.system.assets import ASSETS

FORMAT = 2
MANIFEST = "heads.json"
_SHARD_BYTES = 9_000_000  # a Space refuses a file over 10 MB
_KINDS: dict[str, tuple[Any, Any]] = {
    "chained": (Head, Shape),
    "residual": (ResidualHeads, ResidualShape),
    "layers": (Layer, LayerShape),
}

Network = Head | ResidualHeads | Layer


@dataclass(frozen=True)
class Stored:
    head: Network
    calibration: Calibration = field(default_factory=Calibration)


def as_stored(head: Network) -> Network:
    """Round the matrices to bfloat16 in place, as saving will, so that a report describes the saved head."""
    head.load_state_dict(_narrowed(head))
    return head.requires_grad_(False)


def _narrowed(head: Network) -> dict[str, torch.Tensor]:
    return {name: value.bfloat16() if name.endswith("weight") else value for name, value in head.state_dict().items()}


def save(stored: Stored, folder: Path, loaded: LoadedModel, recipe: dict[str, Any], report: dict[str, Any]) -> None:
    """Write the heads. Shards are named by content and the manifest comes last, so old heads stay whole till then."""
    hashes, replaced = {}, list[str]()
    with suppress(SpecvizError, KeyError, TypeError):
        replaced = [Path(name).name for name in _manifest(folder)["files"]]
    for index, shard in enumerate(_split(_narrowed(stored.head))):
        digest = hashlib.sha256(shard).hexdigest()
        name = f"heads-{index + 1}-{digest[:8]}.safetensors"
        hashes[name] = digest
        with files.replacing(folder / name) as temporary:
            temporary.write_bytes(shard)
    kind = next(kind for kind, (network, _) in _KINDS.items() if isinstance(stored.head, network))
    manifest = {
        "format": FORMAT,
        "kind": kind,
        "model": loaded.name,
        "recipe": recipe,
        "report": report,
        "shape": asdict(stored.head.shape),
        "calibration": asdict(stored.calibration),
        "files": hashes,
        "fingerprint": loaded.fingerprint,
    }
    files.write_text(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")
    for path in folder.glob("heads-*-????????.safetensors"):
        if path.name in replaced and path.name not in hashes:
            path.unlink()


def _split(tensors: dict[str, torch.Tensor]) -> list[bytes]:
    """Fill shards in order. A matrix that does not fit continues, by rows, in the next."""
    shards: list[dict[str, torch.Tensor]] = [{}]
    for name, tensor in tensors.items():
        rest = tensor.flatten(0, 1) if tensor.ndim == 3 else tensor  # a stack of matrices is stored as one
        while len(rest):
            room = (_SHARD_BYTES - sum(part.nbytes for part in shards[-1].values())) // rest[:1].nbytes
            if room:
                shards[-1][name], rest = rest[:room].clone(), rest[room:]
            else:
                shards.append({})
    return [safetensors.save(shard) for shard in shards]


def find(kinds: Collection[str], loaded: LoadedModel, given: Path | None) -> tuple[Stored, bool] | None:
    """Heads of one of these kinds for this model, and whether they are the given ones. Shipped ones come second."""
    if given and (given / MANIFEST).is_file() and _manifest(given)["kind"] in kinds:
        return load(given, loaded), True
    shipped = (folder for folder in shipped_for(loaded) if _manifest(folder)["kind"] in kinds)
    return next(((load(folder, loaded), False) for folder in shipped), None)


def shipped_for(loaded: LoadedModel) -> list[Path]:
    folders = sorted(path.parent for path in ASSETS.glob(f"heads/*/{MANIFEST}"))
    return [folder for folder in folders if loaded.is_the_model_of(_manifest(folder)["fingerprint"])]


def model_of(folder: Path) -> str:
    with _reading(folder):
        return str(_manifest(folder)["model"])


def load(folder: Path, loaded: LoadedModel) -> Stored:
    """Read the heads in a folder. They are refused unless they were trained on this model."""
    manifest = _manifest(folder)
    with _reading(folder):
        if not loaded.is_the_model_of(manifest["fingerprint"]):
            raise SpecvizError(
                f"The heads in {folder} were trained on {manifest['model']}, whose weights are not those of "
                f"{loaded.name}; make heads for this model with `specviz train`."
            )
        shards = [_shard(folder / Path(name).name, digest) for name, digest in manifest["files"].items()]
        sizes, layers = {**manifest["shape"], "taps": None}, [*range(loaded.model.num_layers), LAST]
        if not all(size is None or (type(size) is int and size > 0) for size in sizes.values()):
            raise ValueError("each size in their shape must be a whole number above 0")
        if not all(type(layer_id) is int and layer_id in layers for layer_id in manifest["shape"].get("taps") or ()):
            raise ValueError("they read a layer that the model lacks")
        network, shape = _KINDS[manifest["kind"]]
        with torch.device("meta"):
            head = network(shape(**manifest["shape"]))
        tensors = {
            name: torch.cat([shard[name] for shard in shards if name in shard]).view(wanted.shape)
            for name, wanted in head.state_dict().items()
        }
        head.load_state_dict(
            {name: t.float() if t.is_floating_point() else t for name, t in tensors.items()}, assign=True
        )
        calibration = Calibration(**{name: float(value) for name, value in manifest["calibration"].items()})
        return Stored(head.requires_grad_(False), calibration)


def _manifest(folder: Path) -> Any:
    with _reading(folder):
        manifest = json.loads(files.read_bytes(folder / MANIFEST))
        if manifest["format"] > FORMAT:
            raise SpecvizError(f"The heads in {folder} are in a newer format ({manifest['format']}); upgrade specviz.")
        if manifest["kind"] not in _KINDS:
            raise SpecvizError(f"The heads in {folder} are of a kind that this release lacks; upgrade specviz.")
        return manifest


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        cause = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise SpecvizError(f"The heads in {folder} are damaged ({cause}); copy or train them again.") from error


def _shard(path: Path, digest: str) -> dict[str, torch.Tensor]:
    data = files.read_bytes(path)
    if hashlib.sha256(data).hexdigest() != digest:
        raise ValueError(f"{path.name} does not match its checksum")
    return safetensors.load(data)
