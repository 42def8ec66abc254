"""Writing LLVM IR as text, with Python's operators on typed registers."""

import functools
import hashlib
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)


@functools.cache
def type_of(dtype: np.dtype[Any], width: int = 0) -> str:
    """LLVM's name for one number, or for a vector of `width`."""
    name = {"f": "float", "d": "double", "?": "i1"}.get(dtype.char, f"i{8 * dtype.itemsize}")
    return f"<{width} x {name}>" if width else name


def _suffix(dtype: np.dtype[Any], width: int) -> str:
    return f"v{width}" * bool(width) + f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def _arithmetic(floats: str, signed: str, unsigned: str = "", swap: bool = False) -> Any:
    def method(self: "Reg", other: Any) -> "Reg":
        a, b = (self.like(other), self) if swap else (self, self.like(other))
        name = {"f": floats, "i": signed}.get(self.dtype.kind, unsigned or signed)
        dtype = BOOL if "cmp" in name else self.dtype
        return self.code.new(f"{name} {a}, {b.name}", dtype, self.width)

    return method


class Reg:
    """A register or a literal: one number, or a vector of `width` numbers."""

    def __init__(self, code: "Function", name: str, dtype: np.dtype[Any], width: int = 0) -> None:
        self.code, self.name, self.dtype, self.width = code, name, dtype, width
        self.type = type_of(dtype, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Any) -> "Reg":
        """A number or a register, in this one's width."""
        if isinstance(x, Reg):
            return x.spread(self.width)
        return self.code.literal(x, self.dtype, self.width)

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", swap=True)
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", swap=True)
    __floordiv__, __mod__ = _arithmetic("", "udiv"), _arithmetic("", "urem")  # Of indices only.
    __and__, __or__, __xor__ = (_arithmetic("", name) for name in ("and", "or", "xor"))
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "ashr", "lshr")
    __lt__ = _arithmetic("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _arithmetic("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _arithmetic("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _arithmetic("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> "Reg":
        if self.dtype.kind == "f":
            return self.code.new(f"fneg {self}", self.dtype, self.width)
        return 0 - self  # type: ignore[no-any-return]

    def choose(self, a: Any, b: Any) -> "Reg":
        """`a` where this is true, and `b` elsewhere. One of them may be a plain number."""
        model = a if isinstance(a, Reg) else b
        return self.code.new(
            f"select {self}, {model.like(a)}, {model.like(b)}", model.dtype, model.width
        )

    def intrinsic(self, name: str, *others: Any) -> "Reg":
        """`llvm.name(self, *others)`, where all have one type."""
        full = f"llvm.{name}.{_suffix(self.dtype, self.width)}"
        call = self.code.call(full, self.type, [str(x) for x in (self, *map(self.like, others))])
        return self.code.new(call, self.dtype, self.width)

    def fma(self, factor: Any, term: Any) -> "Reg":
        """self · factor + term, in one instruction where the processor has it."""
        return self.intrinsic("fmuladd", factor, term)

    def cast(self, dtype: Any) -> "Reg":
        """The same numbers in another type, as `astype` gives them."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if new == BOOL:
            return self.differs(0)  # type: ignore[no-any-return]
        wider = old == BOOL or new.itemsize > old.itemsize
        if old.kind == "f":
            name = {"f": "fpext" if wider else "fptrunc", "i": "fptosi", "u": "fptoui"}[new.kind]
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        elif wider:
            name = "sext" if old.kind == "i" else "zext"
        else:
            name = "trunc" if new.itemsize < old.itemsize else "bitcast"
        out = self.code.new(f"{name} {self} to {type_of(new, self.width)}", new, self.width)
        # A float that is out of range gives LLVM's "poison", which must not spread.
        return self.code.new(f"freeze {out}", new, self.width) if name.startswith("fpto") else out

    def bits_as(self, dtype: Any) -> "Reg":
        dtype = np.dtype(dtype)
        return self.code.new(f"bitcast {self} to {type_of(dtype, self.width)}", dtype, self.width)

    def spread(self, width: int) -> "Reg":
        """One number in every lane."""
        if self.width == width:
            return self
        empty = f"{type_of(self.dtype, 1)} poison"
        one = self.code.new(f"insertelement {empty}, {self}, i32 0", self.dtype, 1)
        return one.shuffle([0] * width)

    def shuffle(self, lanes: Sequence[int], other: "Reg | None" = None) -> "Reg":
        """The given lanes of this vector and then `other`."""
        picks = self.code.vector(lanes, np.dtype(np.int32))
        return self.code.new(
            f"shufflevector {self}, {other or self}, {picks}", self.dtype, len(lanes)
        )


Index = Reg | int


def linear(start: Index, indices: Sequence[Index], steps: Sequence[int]) -> Any:
    """start + Σ index · step, with what is known now worked out now."""
    terms = [start, *(i if n == 1 else i * n for i, n in zip(indices, steps, strict=True) if n)]
    registers = [term for term in terms if isinstance(term, Reg)]
    known = sum(term for term in terms if isinstance(term, int))
    if not registers:
        return known
    total = sum(registers[1:], registers[0])
    return total + known if known else total


def unravel(flat: Any, lengths: Sequence[int]) -> list[Index]:
    """The indices of entry number `flat` in an array of these lengths."""
    indices: list[Index] = []
    for i in reversed(range(len(lengths))):
        if lengths[i] == 1:
            indices.append(0)
        elif max(lengths[:i], default=1) == 1:
            indices.append(flat)
        else:
            indices.append(flat % lengths[i])
            flat = flat // lengths[i]
    return indices[::-1]


class Variable:
    """A register that a loop may change."""

    def __init__(self, first: Reg) -> None:
        self.model, self.address = first, first.code.stack(first.type)
        self.set(first)

    def get(self) -> Reg:
        like = self.model
        return like.code.new(f"load {like.type}, ptr {self.address}", like.dtype, like.width)

    def set(self, new: Reg) -> None:
        new.code.emit(f"store {new}, ptr {self.address}")


class Function:
    """One function being written. Pointers are plain names, and numbers are `Reg`s."""

    def __init__(self, signature: str, declarations: set[str]) -> None:
        self.signature, self.declarations = signature, declarations
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def __str__(self) -> str:
        return "\n".join([f"define {self.signature} {{", *self._entry, *self._lines, "ret void\n}"])

    def emit(self, line: str) -> None:
        self._lines.append(line)

    def fresh(self) -> str:
        self._count += 1
        return f"n{self._count}"

    def name(self, expression: str, *, at_entry: bool = False) -> str:
        name = f"%{self.fresh()}"
        (self._entry if at_entry else self._lines).append(f"{name} = {expression}")
        return name

    def new(self, expression: str, dtype: np.dtype[Any] = INDEX, width: int = 0) -> Reg:
        return Reg(self, self.name(expression), dtype, width)

    def stack(self, kind: str) -> str:
        return self.name(f"alloca {kind}, align 64", at_entry=True)

    def call(self, name: str, result: str, arguments: Sequence[str]) -> str:
        """The text of a call to an outside function, which this also declares."""
        kinds = [x[: x.index(">") + 1] if x[0] == "<" else x.split()[0] for x in arguments]
        self.declarations.add(f"declare {result} @{name}({', '.join(kinds)})")
        return f"call {result} @{name}({', '.join(arguments)})"

    def literal(self, x: Any, dtype: np.dtype[Any] = INDEX, width: int = 0) -> Reg:
        text = _literal(x, dtype)
        return Reg(self, f"splat ({type_of(dtype)} {text})" if width else text, dtype, width)

    def vector(self, entries: Sequence[int], dtype: np.dtype[Any] = INDEX) -> Reg:
        text = ", ".join(f"{type_of(dtype)} {entry}" for entry in entries)
        return Reg(self, f"<{text}>", dtype, len(entries))

    def index(self, i: Index) -> Reg:
        return i if isinstance(i, Reg) else self.literal(i)

    def least(self, a: Index, b: int) -> Index:
        return a.intrinsic("smin", b) if isinstance(a, Reg) else min(a, b)

    def offset(self, pointer: str, dtype: np.dtype[Any], entries: Index) -> str:
        """`entries` of `dtype` past `pointer`. A vector of offsets gives a vector of pointers."""
        if isinstance(entries, int) and not entries:
            return pointer
        return self.name(
            f"getelementptr {type_of(_stored(dtype))}, ptr {pointer}, {self.index(entries)}"
        )

    def load(
        self,
        pointer: str,
        dtype: np.dtype[Any],
        width: int = 0,
        mask: Reg | None = None,
        gather: bool = False,
    ) -> Reg:
        """From one pointer, or with `gather` from one for each lane. Masked lanes are zero."""
        raw = _stored(dtype)
        kind = type_of(raw, width)
        if mask is None:
            text = f"load {kind}, ptr {pointer}, align {raw.itemsize}"
        else:
            name, place = _masked("gather" if gather else "load", pointer, raw, width)
            text = self.call(name, kind, [*place, str(mask), f"{kind} zeroinitializer"])
        return self.new(text, raw, width).cast(dtype)

    def store(self, x: Reg, pointer: str, mask: Reg | None = None) -> None:
        x = x.cast(_stored(x.dtype))
        if mask is None:
            self.emit(f"store {x}, ptr {pointer}, align {x.dtype.itemsize}")
        else:
            name, place = _masked("store", pointer, x.dtype, x.width)
            self.emit(self.call(name, "void", [str(x), *place, str(mask)]))

    def fill_with_zeros(
        self, pointer: str, dtype: np.dtype[Any], entries: Index, width: int
    ) -> None:
        """`entries` is a multiple of `width`."""
        with self.loop(0, entries // width) as i:
            self.store(
                self.literal(0, dtype, width), self.offset(pointer, dtype, linear(0, [i], [width]))
            )

    def prefetch(self, pointer: str) -> None:
        """Start to fetch this memory into the cache. A wrong address does no harm."""
        self.emit(
            self.call("llvm.prefetch.p0", "void", [f"ptr {pointer}", "i32 0", "i32 3", "i32 1"])
        )

    def shared(self) -> str:
        """Declare this finished function, whose name is `@NAME`, under a name made of its text."""
        name = "f" + hashlib.sha256(str(self).encode()).hexdigest()[:24]
        self.declarations.add(str(self).replace("@NAME", f"@{name}"))
        return name

    def label(self, name: str) -> None:
        """Fall through into a new block."""
        self.emit(f"br label %{name}\n{name}:")

    @contextmanager
    def when(self, condition: Reg, then: str | None = None) -> Iterator[None]:
        """Run the body if `condition` holds, and then go on, or jump to the label `then`."""
        body, after = self.fresh(), self.fresh()
        self.emit(f"br {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.emit(f"br label %{then or after}\n{after}:")

    @contextmanager
    def loop(self, start: Index, stop: Index) -> Iterator[Any]:
        """Run the body for each index from `start` up to `stop`. It runs at least once."""
        if isinstance(start, int) and isinstance(stop, int) and stop == start + 1:
            yield start
            return
        counter, top, after = Variable(self.index(start)), self.fresh(), self.fresh()
        self.label(top)
        i = counter.get()
        yield i
        counter.set(following := self.new(f"add nsw {i}, 1"))
        self.emit(f"br {following < self.index(stop)}, label %{top}, label %{after}\n{after}:")


def _stored(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype == BOOL else dtype


def _masked(action: str, pointer: str, dtype: np.dtype[Any], width: int) -> tuple[str, list[str]]:
    many = action == "gather"
    name = f"llvm.masked.{action}.{_suffix(dtype, width)}.{f'v{width}' * many}p0"
    return name, [
        f"<{width} x ptr> {pointer}" if many else f"ptr {pointer}",
        f"i32 {dtype.itemsize}",
    ]


def _literal(x: Any, dtype: np.dtype[Any]) -> str:
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", float(dtype.type(x))).hex()
    if dtype == BOOL:
        return "true" if x else "false"
    half = 1 << 8 * dtype.itemsize - 1
    return str((int(x) + half) % (2 * half) - half)
