"""From LLVM IR to functions that Python can call."""

import ctypes
import functools
import hashlib
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from ..passes.target import Processor, host
from . import store

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A child must not inherit LLVM in the middle of its work.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )

# All that decides the code, but for the IR and the processor. The first is `object_code`'s version.
_MAKER = 1, llvmlite.__version__, llvm.llvm_version_info
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


@functools.cache
def _start_llvm() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _machine(processor: Processor) -> Any:
    _start_llvm()
    target = llvm.Target.from_triple(processor.triple)
    return target.create_target_machine(processor.name, processor.features, opt=2, jit=True)


def object_code(text: str, processor: Processor) -> bytes:
    """The IR is already vectorised and tiled. It needs only its variables put into registers."""
    with (
        llvm.create_context() as context,
        _machine(processor) as machine,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = processor.triple, str(machine.target_data)
        module.verify()
        with (
            llvm.create_new_module_pass_manager() as passes,
            llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder,
        ):
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
        return machine.emit_object(module)  # type: ignore[no-any-return]


def _kept_code(text: str, processor: Processor) -> bytes:
    key = hashlib.sha256(f"{_MAKER} {processor} {text}".encode()).hexdigest()
    if (code := store.fetch(key)) is None:
        store.keep(key, code := object_code(text, processor))
    return code


# LLVM crashes if its objects are freed in the wrong order, as the garbage collector may do, and
# after an interruption nobody knows which owns which. So the parts of unfinished work stay here.
_unfinished: dict[int, list[Any]] = {}


class Library:
    """Machine code. It owns its context, machine and engine: sharing them leaks or crashes."""

    def __init__(self, text: str, processor: Processor) -> None:
        with _lock:
            parts: list[Any] = []
            _unfinished[id(parts)] = parts
            code = _kept_code(text, processor)
            parts.append(context := llvm.create_context())
            parts += [llvm.parse_assembly("", context), _machine(processor)]
            self._engine = llvm.create_mcjit_compiler(*parts[1:])
            parts.append(self._engine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            weakref.finalize(self, _free, parts).atexit = False  # Helpers may still be running.
            del _unfinished[id(parts)]

    def function(self, name: str) -> Callable[[int, int], None]:
        """`name(table, number)`. It runs without the GIL, and keeps this library alive."""
        with _lock:
            function: Any = _SIGNATURE(self._engine.get_function_address(name))
        function.library = self
        return function  # type: ignore[no-any-return]


def _free(parts: list[Any]) -> None:
    context, *_, engine = parts
    engine.close()  # It frees the module and the machine.
    context.close()


# The same model and batch size give the same text, so a second `fit` does not compile again.
load = functools.lru_cache(maxsize=32)(Library)


@functools.cache
def _process_symbols() -> Library:
    """Making an engine is what lets LLVM see the symbols of this process."""
    return Library("", host())


def has_symbol(name: str) -> bool:
    """Whether generated code can call the C function `name`."""
    _process_symbols()
    return bool(llvm.address_of_symbol(name))
