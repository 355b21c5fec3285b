"""Loads weights from a safetensors file onto the GPU and saves them back, with and without xferplan.

It needs PyTorch and safetensors. Without a file, it generates random weights of a transformer.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch

import xferplan

Weights = dict[str, torch.Tensor]

DTYPES = {
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I8": torch.int8,
    "I16": torch.int16,
    "I32": torch.int32,
    "I64": torch.int64,
    "F8_E4M3": torch.float8_e4m3fn,
    "F8_E5M2": torch.float8_e5m2,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "F32": torch.float32,
    "F64": torch.float64,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}

# A file holds the length of a JSON header in 8 bytes, that header, and then the tensors' bytes.


def load(path: Path) -> Weights:
    with path.open("rb", buffering=0) as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        weights = {}
        # The format leaves no gaps between tensors.
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            weights[name] = torch.empty(entry["shape"], dtype=DTYPES[entry["dtype"]], device="cuda")
            xferplan.copy_from_file(weights[name], file.fileno(), offset=None)
    return weights


def save(weights: Weights, path: Path) -> None:
    header, end = {}, 0
    for name, tensor in weights.items():
        begin, end = end, end + tensor.nbytes
        header[name] = {
            "dtype": DTYPE_NAMES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": [begin, end],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb", buffering=0) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in weights.values():
            xferplan.copy_to_file(file.fileno(), tensor, offset=None)


def load_with_safetensors(path: Path) -> Weights:
    weights: Weights = safetensors.torch.load_file(path, device="cuda")
    torch.cuda.synchronize()
    return weights


def random_weights(layers: int, width: int = 2048) -> Weights:
    parts = {"norm": [width], "qkv": [3 * width, width], "out": [width, width]}
    parts |= {"up": [4 * width, width], "down": [width, 4 * width]}
    shapes = {f"layers.{layer}.{part}": shape for layer in range(layers) for part, shape in parts.items()}
    shapes["embedding"] = [50_000, width]
    return {name: torch.randn(shape, dtype=torch.bfloat16, device="cuda") for name, shape in shapes.items()}


def are_same(first: Weights, second: Weights) -> bool:
    def raw(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.flatten().view(torch.uint8)

    return first.keys() == second.keys() and all(torch.equal(raw(first[it]), raw(second[it])) for it in first)


def time_round_trip(
    source: Path, result: Path, load: Callable[[Path], Weights], save: Callable[[Weights, Path], None]
) -> tuple[float, float]:
    result.unlink(missing_ok=True)
    torch.cuda.empty_cache()
    start = time.perf_counter()
    weights = load(source)
    loaded = time.perf_counter()
    save(weights, result)
    return loaded - start, time.perf_counter() - loaded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", help="a safetensors file, which is only read")
    parser.add_argument("--layers", type=int, default=28, help="of the random weights, at 0.1 GB each")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ways = {"safetensors": (load_with_safetensors, safetensors.torch.save_file), "xferplan": (load, save)}

    with tempfile.TemporaryDirectory() as folder:
        source, result = arguments.file or Path(folder, "random"), Path(folder, "saved")
        if not arguments.file:
            save(random_weights(arguments.layers), source)
        expected = load_with_safetensors(source)
        print(f"{len(expected)} tensors, {source.stat().st_size / 1e9:.1f} GB, through the page cache")
        rounds = [
            {name: time_round_trip(source, result, *way) for name, way in ways.items()}
            for _ in range(arguments.rounds)
        ]
        if not are_same(load_with_safetensors(result), expected):
            raise SystemExit("the weights that xferplan loaded and saved differ from the file's")

    medians = {name: [statistics.median(it[name][step] for it in rounds) for step in (0, 1)] for name in ways}
    before, after = ([*seconds, sum(seconds)] for seconds in medians.values())
    print(f"{'':6}{'safetensors':>13}{'xferplan':>11}")
    for step, plain, ours in zip(("load", "save", "both"), before, after, strict=True):
        print(f"{step:6}{plain:11.2f} s{ours:9.2f} s{plain / ours:7.1f}x")


if __name__ == "__main__":
    main()
