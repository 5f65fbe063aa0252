"""How the kernels are compiled. Read this last: the kernels make sense without it.

Left alone, Numba has LLVM optimise each function together with everything that it calls, and turn all of that into
machine code. A tile that lies six calls deep is then compiled six times over, and every `prange` adds three. Here a
kernel that another calls is only translated, as a *part*. LLVM sees it once, with the kernel that Python called.
"""

from collections.abc import Callable
from functools import cache, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

from specviz.backends.tuned import code_cache

_Function = TypeVar("_Function", bound=Callable[..., Any])
intrinsic: Any = numba.extending.intrinsic
"""Its typing expects callers to pass the typing context, which Numba supplies."""

_SOURCES_DIGEST = sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:8]
VERSION = _SOURCES_DIGEST, numba.__version__
_INDEX = ir.IntType(64)
_TASK = ir.FunctionType(ir.VoidType(), [_INDEX, _INDEX])
"""Takes the address of a kernel's arguments, and an index."""


def compiled(*, allocates: bool = True, inline: bool = False, exact: bool = False) -> Callable[[_Function], _Function]:
    """Make a kernel, which Python and other kernels can call with positional arguments.

    One that neither `allocates` nor returns an array counts no references, which threads would contend for. An `inline`
    one is written into its caller, whose loop can then use vectors. Unless `exact`, sums may be reordered for those.
    """
    fastmath = {"contract"} if exact else {"reassoc", "contract", "nsz", "nnan"}
    options = {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}

    def decorate(function: _Function) -> _Function:
        whole = _kept(function, nogil=True, **options)

        @wraps(function)
        def kernel(*args: Any) -> Any:
            return whole(*args)

        @cache
        def part(*kinds: Any) -> Any:
            return _translate(function, kinds, {**options, "_nrt": allocates}, inline)

        vars(kernel)["whole"] = whole
        return cast(_Function, _with_parts(kernel, part))

    return decorate


def by_kind(*, array: Any, other: Any, argument: int) -> Callable[..., Any]:
    """A kernel that is `array` if this argument is an array, and else `other`."""

    def kernel(*args: Any) -> Any:
        return (other if isinstance(args[argument], tuple) else array)(*args)

    def part(*kinds: Any) -> Any:
        return (array if isinstance(kinds[argument], types.Array) else other).part(*kinds)

    return _with_parts(kernel, part)


def in_parallel(kernel: Any, count: int, *args: Any) -> None:
    """Call `kernel(index, *args)` for each index below `count`, on all threads. It must not allocate."""
    for index in range(count):  # what it means; compiled code runs `_lower_in_parallel` instead
        kernel(index, *args)


def _kept(function: Any, **options: Any) -> Any:
    """Numba's `njit`, with the machine code kept on disk."""
    # Numba names its cache after the function, and would not notice an edit to another file that this one calls.
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # nowhere to write the cache: compile on every start
        return numba.njit(**options)(function)
    code_cache.keep_checked(dispatcher, f"{function.__module__}.{function.__qualname__}")
    return dispatcher


class _PartLibrary(codegen.JITCodeLibrary):
    """Holds a part's LLVM code as it was written. If these private names change, compiling is only slower."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _translate(function: Any, kinds: tuple[Any, ...], options: dict[str, Any], inline: bool) -> Any:
    """From Python to LLVM's language, for arguments of these types."""
    flags: Any = compiler.Flags()
    target = cpu_target.target_context
    cpu_target.options.parse_as_flags(flags, {**options, "nopython": True, "no_cpython_wrapper": True})
    flags.no_compile = True
    library = _PartLibrary(target.codegen(), function.__qualname__)
    part = compiler.compile_extra(cpu_target.typing_context, target, function, kinds, None, flags, {}, library)
    # LLVM would write most parts into their callers, and optimise every copy.
    library.get_function(part.fndesc.mangled_name).add_function_attribute("alwaysinline" if inline else "noinline")
    return part


def _with_parts(kernel: Callable[..., Any], part_for: Callable[..., Any]) -> Callable[..., Any]:
    """Have compiled code that calls `kernel` call the part for its arguments' types."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(part_for(*signature.args), context, builder, args)

    vars(kernel)["part"] = part_for
    _teach(kernel, lambda *kinds: part_for(*kinds).signature, lower)
    return kernel


def _teach(function: Any, signature_for: Callable[..., Any], lower: Callable[..., Any]) -> None:
    """Tell Numba the type of a call of `function`, and what code to write for one."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, kinds: Any, keywords: Any) -> Any:
            return signature_for(*map(types.unliteral, kinds))  # or each constant argument would get a part of its own

    infer_global(function, types.Function(Typing))
    numba.extending.lower_builtin(function, types.VarArg(types.Any))(lower)


def _call(part: Any, context: Any, builder: Any, args: Any) -> Any:
    context.add_linking_libs([part.library])
    return context.call_internal(builder, part.fndesc, part.signature, args)


@intrinsic
def _run_task(_: Any, task: Any, arguments: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(builder.inttoptr(args[0], _TASK.as_pointer()), args[1:])

    return types.void(types.intp, types.intp, types.intp), generate


def _share_out(task: int, arguments: int, count: int) -> None:
    """The one parallel loop. It takes its work by address, so it is compiled only once."""
    for index in numba.prange(count):
        _run_task(task, arguments, index)


_shared_out = _kept(_share_out, parallel=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def _lower_in_parallel(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Put the arguments on the stack, and write a task that calls the kernel with them."""
    kernel, _, *kinds = signature.args
    part = kernel.typing_key.part(types.intp, *kinds)
    stored = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, args[2:]))

    task = ir.Function(builder.module, _TASK, builder.module.get_unique_name("task"))
    task.linkage, inside = "internal", ir.IRBuilder(task.append_basic_block())
    loaded = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(task.args[0], stored.type)), len(kinds))
    context.add_linking_libs([part.library])
    context.call_internal_no_propagate(inside, part.fndesc, part.signature, [task.args[1], *loaded])
    inside.ret_void()

    loop = _shared_out.get_compile_result(types.void(types.intp, types.intp, types.intp))
    addresses = [builder.ptrtoint(each, _INDEX) for each in (task, stored)]
    return _call(loop, context, builder, [*addresses, args[1]])


_teach(in_parallel, lambda kernel, count, *kinds: types.void(kernel, types.intp, *kinds), _lower_in_parallel)
