"""The LLVM module of a program: its kernels, the loop over steps, and the sharing of work.

To share a kernel, the main thread cuts its tiles into blocks and gives each thread a queue of
them. A queue is one 64-bit word (kernel, end, next block), so one atomic addition claims a block
and says what it is. A thread with an empty queue takes from the others. Nobody ever waits for a
helper to arrive, only for blocks already begun, so a busy or absent helper holds nothing up.
"""

from collections.abc import Sequence

import numpy as np

from ..errors import TooLarge
from ..passes.buffers import Buffer
from ..passes.fusion import Kernel
from ..passes.graph import TOO_LONG
from ..passes.memory import CONTROL
from ..passes.target import Target
from .access import Arguments, Memory
from .indirect import Interpreting, Moving, Scattering
from .ir import BOOL, INDEX, Function, Index, Reg, Variable, linear
from .kernels import Loops, Work

# The control block, in words of 8 bytes. Each field has cache lines to itself.
LINE = 16
YIELD, BAR, _DONE, _QUEUES = 0, 1, LINE, 2 * LINE

_BLOCK_CYCLES = 2500  # Less work than this does not repay the trip to another core.
_MANY_KERNELS = 100  # With more, as in an unrolled loop, those that are alike share their code.
_MOST_LINES = 35_000  # LLVM takes up to two seconds for these.
_BLOCKS_PER_THREAD = 4
_IDLE_SPINS, _PATIENT_SPINS = 10_000, 1000

_KINDS: dict[str, type[Work]] = {"scatter": Scattering, "moves": Moving, "tape": Interpreting}


class Module:
    """Collects functions. All take `%table`, the base address of each slot."""

    def __init__(self, target: Target, threads: int, alarm: Buffer | None, count: int) -> None:
        """`count` is the number of kernels to come."""
        self._shares_code = count > _MANY_KERNELS
        self.target, self.threads, self.alarm = target, threads, alarm
        self.cycles: list[float] = []  # Of each kernel that can be shared.
        self.all_cycles, self.most_blocks = 0.0, 1  # Of those kernels, in one step.
        self._declarations: set[str] = set()
        self._functions: list[Function] = []
        self._shared: list[str] = []

    def _function(self, signature: str) -> tuple[Function, Memory]:
        self._functions.append(code := Function(signature + " nounwind", self._declarations))
        return code, Memory(code)

    def add_segment(
        self, name: str, kernels: Sequence[Kernel], advance: dict[int, int], times: int
    ) -> None:
        """`name(table, steps)` runs the kernels, and moves slots on by `advance`, `steps` times.

        Args:
            times: How often it is called in one step of the program.
        """
        self._write(self._function(f"internal void @{name}.step(ptr %table)")[1], kernels, times)
        code, _ = self._function(f"void @{name}(ptr %table, i64 %steps)")
        with code.loop(0, Reg(code, "%steps", INDEX)):
            code.emit(f"call void @{name}.step(ptr %table)")
            for slot, nbytes in advance.items():
                entry = code.offset("%table", INDEX, slot)
                code.store(code.load(entry, INDEX) + nbytes, entry)

    def _write(self, memory: Memory, kernels: Sequence[Kernel], times: int) -> None:
        code = memory.code
        for kernel in kernels:
            if steps := kernel.head.steps:
                with code.loop(0, steps.length) as i:
                    count = steps.length - 1 - i if steps.backwards else i
                    code.store(count, memory.pointer(kernel.head.view, []))
                    self._write(memory, kernel.body, times * steps.length)
            else:
                self._write_kernel(
                    memory, _KINDS.get(kernel.head.kind, Loops)(kernel, self.target), times
                )
            if self.alarm and self.alarm in kernel.stored:
                rung = code.load(memory.pointer(self.alarm.view, []), self.alarm.dtype)
                code.emit(f"br {rung}, label %stop, label %fine\nstop:\nret void\nfine:")

    def _write_kernel(self, memory: Memory, loops: Work, times: int) -> None:
        code, blocks = memory.code, min(loops.tiles, int(loops.cycles / _BLOCK_CYCLES))
        blocks = min(blocks, max(_BLOCKS_PER_THREAD * self.threads, min(blocks // 40, 4096)))
        if self.threads > 1 and blocks > 1:
            blocks -= blocks % self.threads if blocks > self.threads else 0
            self.cycles.append(loops.cycles)
            self.all_cycles += times * loops.cycles
            self.most_blocks = max(self.most_blocks, blocks)
            number, alone = (
                len(self._shared),
                code.load(_field(memory, BAR), INDEX) > int(loops.cycles),
            )
            self._shared.append(self._add_kernel(loops, blocks))
            code.emit(f"call void @share(ptr %table, i64 {number}, i64 {blocks}, {alone})")
        elif self._shares_code:
            self._call_shared_code(memory, loops, 0, loops.tiles)
        elif loops.cycles > 500:
            code.emit(f"call void @{self._add_kernel(loops, 1)}(ptr %table, i64 0)")
        else:
            loops.write(memory, 0, loops.tiles)

    def _add_kernel(self, loops: Work, blocks: int) -> str:
        name = f"kernel{len(self._functions)}"
        code, memory = self._function(f"internal void @{name}(ptr %table, i64 %block)")
        block, tiles = Reg(code, "%block", INDEX), loops.tiles
        span = (
            (block * tiles // blocks, (block + 1) * tiles // blocks) if blocks > 1 else (0, tiles)
        )
        if self._shares_code:
            self._call_shared_code(memory, loops, *span)
        else:
            loops.write(memory, *span)
        return name

    def _call_shared_code(self, memory: Memory, loops: Work, first: Index, last: Index) -> None:
        given = Arguments(code := Function("", self._declarations))
        span = {"%first": first, "%last": last}
        loops.write(
            given, *(Reg(code, k, INDEX) if isinstance(x, Reg) else x for k, x in span.items())
        )
        names = ", ".join(["i64 %first, i64 %last", *(f"ptr {x}" for x in given.names.values())])
        code.signature = f"internal void @NAME({names}) noinline nounwind"
        ends = [str(memory.code.index(x)) for x in span.values()]
        arguments = ", ".join([*ends, *(f"ptr {memory.address(*x)}" for x in given.names)])
        memory.code.emit(f"call void @{code.shared()}({arguments})")

    def text(self) -> str:
        """The finished module."""
        if self._shared:
            self._add_drain()
            self._add_share()
            self._add_help()
            names = ", ".join(f"ptr @{name}" for name in self._shared)
            self._declarations.add(
                f"@kernels = internal constant [{len(self._shared)} x ptr] [{names}]"
            )
        text = "\n".join([*sorted(self._declarations), *map(str, self._functions)])
        if text.count("\n") > _MOST_LINES:
            raise TooLarge(TOO_LONG)
        return text

    def _add_drain(self) -> None:
        """`drain(table, thread, found)` runs blocks until none is left, and counts them."""
        code, memory = self._function("internal void @drain(ptr %table, i64 %thread, ptr %found)")
        count = Variable(code.literal(0))
        with code.loop(0, self.threads) as i:
            owner = (Reg(code, "%thread", INDEX) + i) % self.threads
            queue = _field(memory, linear(_QUEUES, [owner], [LINE]))
            code.label("claim")
            with code.when(_has_block(_peek(code, queue))):
                word = code.new(f"atomicrmw add ptr {queue}, i64 1 acq_rel")
                with code.when(_has_block(word), then="claim"):
                    _run_block(code, word >> 40, word & 0xFFFFF)
                    count.set(count.get() + 1)
        code.store(count.get(), "%found")

    def _drain(self, code: Function, thread: str) -> Reg:
        found = code.stack("i64")
        code.emit(f"call void @drain(ptr %table, i64 {thread}, ptr {found})")
        return code.load(found, INDEX)

    def _add_share(self) -> None:
        code, memory = self._function(
            "internal void @share(ptr %table, i64 %kernel, i64 %blocks, i1 %alone)"
        )
        kernel, blocks = (Reg(code, name, INDEX) for name in ("%kernel", "%blocks"))
        with code.when(Reg(code, "%alone", BOOL), then="end"), code.loop(0, blocks) as block:
            _run_block(code, kernel, block)
        done, threads = _field(memory, _DONE), self.threads
        code.emit(f"store atomic i64 0, ptr {done} monotonic, align 8")
        with code.loop(0, threads) as i:
            first, end = ((blocks * n + (threads - 1)) // threads for n in (i, i + 1))
            queue = _field(memory, linear(_QUEUES, [i], [LINE]))
            code.emit(
                f"store atomic {kernel << 40 | end << 20 | first}, ptr {queue} release, align 8"
            )
        others = blocks - self._drain(code, "0")
        spins = Variable(code.literal(0))
        code.label("wait")
        with code.when(_peek(code, done) < others, then="wait"):
            self._pause(code)
            spins.set(spins.get() + 1)
            with code.when(spins.get() > _PATIENT_SPINS):  # The helper may need this very core.
                give_way = code.name(f"load ptr, ptr {_field(memory, YIELD)}")
                code.name(f"call i32 {give_way}()")
        code.label("end")

    def _add_help(self) -> None:
        """`help(table, thread)` takes blocks, and returns once it has been idle for a while."""
        code, memory = self._function("void @help(ptr %table, i64 %thread)")
        idle = Variable(code.literal(0))
        code.label("look")
        with code.when(idle.get() < _IDLE_SPINS, then="look"):
            idle.set(idle.get() + 1)
            self._pause(code)
            queue = _field(memory, linear(_QUEUES, [Reg(code, "%thread", INDEX)], [LINE]))
            with code.when(_has_block(_peek(code, queue))):
                found = self._drain(code, "%thread")
                code.name(f"atomicrmw add ptr {_field(memory, _DONE)}, {found} release")
                idle.set(code.literal(0))

    def _pause(self, code: Function) -> None:
        if self.target.processor.triple.startswith("x86_64"):
            code.emit(code.call("llvm.x86.sse2.pause", "void", []))
        else:
            code.emit(code.call("llvm.aarch64.hint", "void", ["i32 1"]))


def control_bytes(threads: int) -> int:
    """The size of the control block."""
    return (_QUEUES + threads * LINE) * np.dtype(np.int64).itemsize


def _field(memory: Memory, word: Reg | int) -> str:
    return memory.code.offset(memory.base(CONTROL), INDEX, word)


def _run_block(code: Function, kernel: Reg, block: Reg) -> None:
    function = code.name(f"load ptr, ptr {code.offset('@kernels', INDEX, kernel)}")
    code.emit(f"call void {function}(ptr %table, {block})")


def _peek(code: Function, pointer: str) -> Reg:
    return code.new(f"load atomic i64, ptr {pointer} acquire, align 8")


def _has_block(word: Reg) -> Reg:
    return (word & 0xFFFFF) < (word >> 20 & 0xFFFFF)  # type: ignore[no-any-return]
