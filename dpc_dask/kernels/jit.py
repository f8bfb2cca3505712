"""The one compilation policy: GIL released, IEEE arithmetic, cached on disk."""

import contextlib
import functools
import hashlib
import inspect
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import types as numba_types
from numba.core.caching import FunctionCache
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Record = TypeVar("Record", bound=type)

# Without Numba's runtime, passing an array costs no atomic reference counts. The price is that
# kernels cannot allocate: callers pass outputs and scratch space, which also keeps memory in sight.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _sources(module: str) -> frozenset[bytes]:
    """The text of a kernel module and of all the others that it imports."""
    text = (Path(__file__).parent / f"{module}.py").read_bytes()
    names = re.findall(rb"^from dpc_dask\.kernels(?:\.(\w+) import| import (.+))", text, re.MULTILINE)
    imported = [name.split()[0].decode() for one, many in names for name in (one or many).split(b",")]
    return frozenset({text}.union(*map(_sources, imported)))


def kernel(function: Function, records: tuple[Any, ...] = ()) -> Function:
    """Compile `function` for calls from Python.

    Call it with one signature only, or use `specialised`: processes that save different
    signatures of one function at the same time can mix them up in Numba's cache.
    """
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    # Numba checks only a kernel's own file, and would serve stale code after an edit to a callee.
    modules = re.findall(r"dpc_dask\.kernels\.(\w+)", f"{function.__module__} {records}")
    texts = sorted(frozenset().union(*map(_sources, modules)))
    copy.__qualname__ = (
        f"{function.__name__}_{hashlib.sha256(b''.join([*texts, repr(records).encode()])).hexdigest()[:12]}"
    )
    copy.__doc__ = function.__doc__
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(copy)
    with contextlib.suppress(RuntimeError):  # no folder to keep a cache in
        compiled._cache = _Cache(copy)
    return compiled


class _Cache(FunctionCache):
    """Numba prepares its compiler before any load, which takes 0.3 s. Our machine code needs none of that."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        return self._load_overload(signature, target_context)


_variants: dict[Any, Callable[..., Any]] = {}


def specialised(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` as a kernel, compiled apart for each choice of record classes and absent parts."""
    key = function, _shape_of(arguments)
    if key not in _variants:
        _variants.setdefault(key, kernel(function, key[1]))
    return _variants[key](*arguments)


def _shape_of(value: Any) -> Any:
    if isinstance(value, tuple):
        return (type(value), *map(_shape_of, value))
    return value is None


def inlined(function: Function) -> Function:
    """Make a plain function callable from kernels."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


_method_names: set[str] = set()


def with_methods(record: Record) -> Record:
    """Let kernels call the methods of a NamedTuple. Calls are resolved at compile time."""
    for name, member in vars(record).items():
        if isinstance(member, types.FunctionType) and name[0] != "_" and name not in _method_names:
            _method_names.add(name)
            _register_method(name, inspect.signature(member))
    return record


def _register_method(name: str, signature: inspect.Signature) -> None:
    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(self.instance_class, name, None)

    vars(choose)["__signature__"] = signature
    options: dict[str, Any] = {"jit_options": {"forceinline": True, **_OPTIONS}, "strict": False}
    overload_method(numba_types.BaseNamedTuple, name, **options)(choose)
