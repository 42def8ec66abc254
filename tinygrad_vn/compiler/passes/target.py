"""The processor to compile for, and how arrays are laid out for its vectors."""

import functools
import math
from dataclasses import dataclass

from ...engine.ops import Shape
from ..errors import Uncompilable


@dataclass(frozen=True)
class Processor:
    """What LLVM needs to know of a processor, and the size and number of its vector registers."""

    triple: str
    name: str
    features: str
    vector_bytes: int

    @property
    def registers(self) -> int:
        return 32 if self.vector_bytes == 64 or self.triple.startswith(("aarch64", "arm64")) else 16


@functools.cache
def host() -> Processor:
    """This machine's processor."""
    import llvmlite.binding as llvm

    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot ask on every system; the processor's name then decides.
        features = ""
    enabled = features.split(",")
    vector_bytes = 64 if "+avx512f" in enabled else 32 if "+avx2" in enabled else 16
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features, vector_bytes)


def require_llvm() -> None:
    """Raise unless llvmlite works, and the system lets a process run the code that it makes."""
    if problem := _problem():
        raise Uncompilable(problem, expected=problem is _NOT_INSTALLED)


_NOT_INSTALLED = "llvmlite is not installed"


@functools.cache
def _problem() -> str | None:
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
    except ModuleNotFoundError:
        return _NOT_INSTALLED
    except Exception as error:
        return f"llvmlite does not work here ({error})"
    return None


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def dense_strides(shape: Shape) -> Shape:
    """The strides, in entries, of NumPy's usual order."""
    return tuple(math.prod(shape[i + 1 :]) for i in range(len(shape)))


@dataclass(frozen=True)
class Target:
    """A processor, and how many entries of a program's main float type fill one vector.

    Attributes:
        images: How many the program convolves at once, if any.
    """

    processor: Processor
    lanes: int
    images: int = 0

    def width(self, length: int) -> int:
        """The lanes to use along an axis of this length."""
        return min(self.lanes, 1 << (length - 1).bit_length())

    def lies_across_images(self, length: int) -> bool:
        """Whether an axis is a batch of them that fills the lanes, whatever their channels are."""
        return length == self.images > 0.6 * ceil_div(length, self.lanes) * self.lanes

    def vector_axis(self, shape: Shape) -> int:
        """The axis to lay along vectors: the last, unless that leaves many lanes idle.

        It depends on the shape alone, so arrays that meet entry by entry always agree.
        """
        if len(shape) > 2 and self.lies_across_images(shape[0]):
            return 0
        vectors = [math.prod(shape) // n * ceil_div(n, self.lanes) for n in shape]
        best = min(range(len(shape)), key=vectors.__getitem__, default=-1)
        return best if shape and vectors[best] < 0.7 * vectors[-1] else len(shape) - 1

    def strides(self, shape: Shape, axis: int) -> Shape:
        """Strides with `axis` innermost and padded to whole vectors, so that no loop has a tail."""
        if not shape:
            return ()
        width = self.width(shape[axis])
        vectors = ceil_div(shape[axis], width)
        # Rows a large power of two apart would all fall into the same few sets of the cache.
        vectors += vectors % 16 == 0
        outer = [n * vectors * width for n in dense_strides(shape[:axis] + shape[axis + 1 :])]
        return (*outer[:axis], 1, *outer[axis:])
