"""The kernel compiles for CPUs that this machine may not be. Nothing here runs it."""

import os
import platform
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# Numba writes `linear` as a CPU without AVX-512 would have it, and LLVM then fits that to each target.
SCRIPT = """
import sys, llvmlite.binding as llvm, numba, numpy, torch
from specviz.backends.tuned import kernels, tile

linear = kernels.linear.whole
for matrix in (torch.randn(8, 8), torch.randn(8, 8).bfloat16()):
    linear.compile((numba.float32[:, ::1], numba.typeof(tile.pack(matrix))))
llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
for triple, cpu in (("aarch64-unknown-linux-gnu", "neoverse-n1"), ("arm64-apple-darwin", "apple-m1"),
                    ("x86_64-pc-windows-msvc", "haswell")):
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu)
    for index, text in enumerate(linear.inspect_llvm().values()):
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = triple, str(machine.target_data)
        module.get_function("NRT_decref").linkage = "available_externally"  # Numba's own, already fitted to this CPU
        open(f"{sys.argv[1]}/{cpu}-{index}.s", "w").write(machine.emit_assembly(module))
"""


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assembly")
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(folder)}
    subprocess.run([sys.executable, "-c", SCRIPT, folder], env=os.environ | generic, check=True)
    return folder


@pytest.mark.parametrize(
    ("cpu", "multiply_add", "prefetch"),
    [("neoverse-n1", "fmla", "prfm"), ("apple-m1", "fmla", "prfm"), ("haswell", "vfmadd231ps", "prefetcht1")],
)
def test_the_tile_compiles_to_vector_instructions(assembly, cpu, multiply_add, prefetch):
    for weights in range(2):
        text = (assembly / f"{cpu}-{weights}.s").read_text()
        assert multiply_add in text
        assert prefetch in text
        assert "%zmm" not in text


BYTE_SCRIPT = """
import numba
from specviz.backends.tuned import kernels, tile

assert tile.HAS_BYTE_DOT
product = kernels.panel_product.whole
product.compile((numba.int32[:, ::1], numba.int32[:, :, ::1], numba.intp, numba.int32[:, ::1], numba.intp))
print(*product.inspect_asm().values())
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="Numba compiles for its own architecture")
@pytest.mark.parametrize(
    ("features", "instruction"),
    [
        ("+avx2", "vpmaddubsw.*%ymm"),
        ("+avx512f,+avx512bw", "vpmaddubsw.*%zmm"),
        ("+avx512f,+avx512bw,+avx512vnni", "vpdpbusd.*%zmm"),
    ],
)
def test_bytes_are_multiplied_as_bytes(tmp_path, features, instruction):
    chosen = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = subprocess.check_output([sys.executable, "-c", BYTE_SCRIPT], env=os.environ | chosen, text=True)
    assert re.search(instruction, assembly)
