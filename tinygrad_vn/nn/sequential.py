"""`Sequential`: a stack of layers that can be trained, scored, explained and saved."""

import math
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import optim
from ..checks import choice, number, whole_number
from ..compiler import Compiled, Loop
from ..engine.errors import anywhere
from ..engine.mode import differs_each_time, no_grad
from ..engine.operand import Operand
from ..engine.ops import ASTYPE, Shape
from ..engine.payload import copy_of, is_finite
from ..engine.value import Value
from ..metrics import r2
from . import saving, summary
from .batches import Batches
from .callbacks import Callback, as_callback
from .checking import checked, samples, with_validation
from .data import Array, Data, as_numbers, batch_shape, column_names, in_blocks, in_order
from .divergence import DivergenceError, likely_cause
from .layers import Layer, Standardize, arrays_of, sample_shape, shape_after, weights_of
from .module import Module, building, training_mode
from .objective import Objective, accuracy, class_numbers
from .state import Snapshot, undone_on_error
from .training import Training
from .usage import require_instance, usage
from .weights import Weights

if TYPE_CHECKING:
    from ..chain_rule import Drawing, Explanation, Page
    from ..chain_rule.networks.flow import GradientFlow

_WORTH_COMPILING = 10**9  # Products of a weight and an input.
_PRODUCTS_AN_ENTRY = 100  # As many take as long as NumPy does over one entry of a layer's output.
_building = threading.RLock()  # Several threads may give a new model its first data at once.


class _Kept(dict[Any, Any]):
    """Compiled code, which a copy or a pickle of the model leaves behind."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()


class Sequential(Module):
    """A model whose layers run one after another.

    Args:
        layers: More can follow with `add`.
        input_shape: The shape of one sample. Without it, the first data decides.
        seed: Fixes the starting weights, the shuffling and the dropout masks.
        dtype: float32 or float64.

    Attributes:
        history: For the latest `fit`, each figure's list over the epochs.
        classes: The label of each class, if labels are anything but 0, 1, 2, …
        feature_names: The columns that the model was first fitted on, if they had names.
        target_name: The column that it predicts, for the command line.
        readings: How the training table's columns were read, as plain data, for the command line.
    """

    _records = (
        *Module._records,
        *("history", "objective", "optimizer", "classes", "feature_names", "target_name"),
        *("readings", "_epochs_done", "_shapes", "_kept"),
    )
    # What the ready-made models do differently, along with the methods at the end.
    _output_label, _verbose = "ŷ", True
    _flat_output = False  # Whether one output for each sample has shape (m,) and not (m, 1).

    @usage("Sequential([Dense(8, 'relu'), Dense(1)], input_shape=(3,))")
    def __init__(
        self,
        layers: Iterable[Module] = (),
        *,
        input_shape: Any = None,
        seed: int | None = None,
        dtype: Any = "float32",
    ) -> None:
        self.dtype: np.dtype[Any] = copy_of([0], dtype).dtype
        self.seed = secrets.randbits(48) if seed is None else whole_number("seed", seed, least=0)
        self.input_shape = sample_shape(input_shape)
        self.layers: list[Module] = []
        self.history: dict[str, list[float]] = {}
        self.objective: Objective | None = None
        self.optimizer: optim.Optimizer | None = None
        self.classes: Array | None = None
        self.feature_names: list[str] | None = None
        self.target_name: str | None = None
        self.readings: dict[str, Any] | None = None
        self._epochs_done, self._kept = 0, _Kept()
        self._shapes: list[Shape] = []  # Of one sample after each layer, once they are built.
        self._arguments = (), {}  # `config` has no use for them, and they may not pickle.
        self._arrange([layers] if isinstance(layers, Module) else list(layers))

    # The stack of layers.

    def add(self, layer: Module) -> Self:
        """Put `layer` after the others. A model as a layer adds its own layers, shared with it."""
        self._arrange([*self.layers, layer], keep=len(self._shapes))
        return self

    def build(self, input_shape: Any, rng: np.random.Generator | None = None) -> None:
        """Make the weights now, for samples of `input_shape`, and not when data first comes."""
        if not self.layers:
            raise ValueError("this model has no layers yet; add some, such as Dense(10)")
        if not self._shapes:
            with _building:
                if not self._shapes:
                    self._arrange(self.layers, shape=sample_shape(input_shape))

    def _arrange(self, layers: list[Module], keep: int = 0, shape: Shape | None = None) -> None:
        """Take these layers, of which the first `keep` are known to fit, and build what can be."""
        differs_each_time("builds a model")
        for layer in layers[keep:]:
            require_instance(layer)
            if not isinstance(layer, Module):
                raise TypeError(
                    f"a layer is a tg.nn.Module, such as Dense(10), not {layer!r}. An activation "
                    'goes inside its layer: Dense(10, "relu").'
                )
        shape = self.input_shape or shape or (layers[0].input_shape if layers else None)
        layers = [inner for layer in layers for inner in _unpacked(layer)]
        with undone_on_error(layers[keep:]):
            shapes = self._built_shapes(layers, keep, shape) if shape else []
        self.layers, self.input_shape = layers, shape
        for layer, position in zip(
            layers, accumulate(bool(weights_of(x)) for x in layers), strict=True
        ):
            if isinstance(layer, Layer):
                layer.set_place(int(position), self._output_label if layer is layers[-1] else None)
        self._kept.clear()
        self._shapes = shapes  # Last, since other threads take this to mean that all is ready.

    def _built_shapes(self, layers: list[Module], keep: int, input_shape: Shape) -> list[Shape]:
        shapes = self._shapes[:keep]
        for i, layer in enumerate(layers[keep:], keep):
            shape = shapes[-1] if shapes else input_shape
            if layer.input_shape not in (None, shape):
                raise ValueError(
                    f"layer {i + 1} has input_shape={layer.input_shape}, but gets shape {shape}"
                )
            builder = building(self.dtype, np.random.default_rng([self.seed, 0, i]))
            with no_grad(), training_mode(False), builder, np.errstate(all="ignore"):
                if known := shape_after(layer, shape):
                    layer._build_once(shape, self.dtype)
                    shapes.append(known)
                    continue
                shapes.append(
                    layer(blank := Value.wrap(np.zeros((2, *shape), self.dtype))).shape[1:]
                )
                if any(isinstance(x, Module) and not x._built for x in layer.parts().values()):
                    before = Snapshot([layer])  # It may call them only while training.
                    with training_mode(True):
                        layer(blank)
                    before.restore()
        return shapes

    def _require_built(self) -> None:
        if not self._shapes:
            raise ValueError(
                "this model has no weights yet: fit it first, or give it layers and an input_shape"
            )

    @property
    def output_shape(self) -> Shape:
        """The shape of the output for one sample."""
        self._require_built()
        return () if self._flat_output and self._shapes[-1] == (1,) else self._shapes[-1]

    def config(self) -> dict[str, Any]:
        """Whatever a model's own constructor takes, what it comes to is a stack of layers."""
        settings = {"input_shape": self.input_shape, "seed": self.seed, "dtype": self.dtype.name}
        return {"layers": self.layers, **settings}

    def summary(self) -> None:
        """Print each layer with its activation, its output shape and its number of parameters."""
        print(summary.table(self.layers, self._shapes, self.count_params()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.layers!r}, input_shape={self.input_shape})"

    # The weights.

    def weighted_layers(self) -> list[Module]:
        """The layers that have weights. A weight's name counts these, from 1."""
        return [layer for layer in self.layers if weights_of(layer)]

    def _named(self, parts: Callable[[Module], dict[str, Value]]) -> Weights:
        layers = enumerate(self.weighted_layers(), 1)
        return Weights({f"{k}{i}": w for i, layer in layers for k, w in parts(layer).items()})

    @property
    def weights(self) -> Weights:
        """Every single weight by name, to read or assign: `model.weights["w2_1_3"] = 0.5`."""
        return self._named(weights_of)

    def get_weights(self) -> list[Array]:
        """Copies of the weights in Keras's order: for a dense layer the matrix, then the bias."""
        self._require_built()
        return [np.array(value.payload) for value in self._named(arrays_of).tensors.values()]

    def set_weights(self, arrays: Sequence[Any]) -> None:
        """Set all weights, given as `get_weights` gives them. If one does not fit, none is set."""
        self._require_built()
        self._named(arrays_of).assign(arrays)

    def count_params(self) -> int:
        """The number of entries in all that `get_weights` gives."""
        self._require_built()
        return sum(value.size for value in set(self._named(arrays_of).tensors.values()))

    # The forward pass.

    def forward(self, x: Value) -> Value:
        for layer in self.layers:
            x = layer(x)
        if x.label is None and x.op is not None:
            x.label = self._output_label
        return x.reshape(len(x)) if not self.output_shape else x

    def __call__(self, x: Any, training: bool | None = None) -> Value:
        """The forward pass as a `Value`, for a batch (m, *input_shape) or for one sample.

        Args:
            training: True turns dropout on.
        """
        if not isinstance(x, Value):
            data = x if isinstance(x, Operand) else as_numbers("x", in_order(x, self.feature_names))
            x = Value(data, label="x", requires_grad=False, dtype=self.dtype)
        shape, single = batch_shape(x.shape, self.input_shape)
        self.build(shape[1:])
        rows = x if x.shape == shape else x.reshape(shape)
        rows = rows if rows.dtype == self.dtype else rows.astype(self.dtype)
        if not rows.tracked:
            rows.label = x.label
        if training is None:
            out = self.forward(rows)
        else:
            with training_mode(training):
                out = self.forward(rows)
        return out[0] if single else out

    def _on_rows(self, rows: Any) -> Value:
        """The forward pass on checked rows, which are not copied if they have the right dtype."""
        return self.forward(Value.wrap(ASTYPE(rows, dtype=self.dtype)).named("x"))

    def _through(self, rows: Array, forward: Callable[[Array], Value]) -> Iterator[Array]:
        widest = max(map(np.prod, [rows.shape[1:], *self._shapes]))
        for block in in_blocks(rows, 2**20 * rows[0].size // widest):
            with no_grad(), training_mode(False):
                out = forward(block).payload
            yield out

    def _loop(self, step: Callable[..., Any], jit: bool | None) -> Loop:
        """The loop for `step`. It keeps its compiled code, and notices when that is out of date."""
        return self._kept.get((step, jit)) or self._kept.setdefault((step, jit), Loop(step, jit))  # type: ignore[no-any-return]

    # Predicting and scoring.

    def predict(self, X: Any, *, verbose: object = None) -> Array:
        """The outputs, values or probabilities, of shape (m, *output_shape).

        It prints nothing. `verbose` is accepted, here and in `evaluate`, so that Keras code runs.
        """
        size, one_row = self._kept.get(id(self), (-1, None))
        if type(X) is np.ndarray and X.size == size and X.dtype.kind in "fiu":
            return one_row(X)  # type: ignore[no-any-return]
        rows, single = samples(self, X)
        self.build(rows.shape[1:])
        if len(rows) == 1:
            new = rows.size, Compiled(self._predict_one, library_only=True)
            return self._kept.setdefault(id(self), new)[1](rows[0] if single else rows)  # type: ignore[no-any-return]
        if self._is_worth_compiling(len(rows)):
            batches = Batches(len(rows), self._scoring_rows(len(rows)))
            loop, cuts = self._loop(_predict_step, None), batches.between(0, batches.per_epoch)
            loop.restart()
            parts = loop.run([self], [rows], cuts)
            return np.concatenate([part.reshape(-1, *self.output_shape) for (part,) in parts])
        return np.concatenate([*self._through(rows, self._on_rows)])

    def _is_worth_compiling(self, rows: int) -> bool:
        """Whether `rows` rows are much work. A layer uses its weights at each position."""
        work = sum(
            sum(w.size for w in weights_of(layer).values()) * math.prod(before[:-1])
            + _PRODUCTS_AN_ENTRY * math.prod(after)
            for layer, before, after in zip(
                self.layers, [self.input_shape or (), *self._shapes], self._shapes, strict=False
            )
        )
        # A compiled loop may skip the zeros in the data, which is right only for finite weights.
        return rows * work >= _WORTH_COMPILING and all(
            is_finite(value.payload) for value in self.named_values().values()
        )

    def _scoring_rows(self, rows: int) -> int:
        """A batch size at which the layers' outputs stay in the cache. One size compiles once."""
        # Weights too many for the cache are worth more rows each time that they are fetched.
        widest = max(map(math.prod, self._shapes))
        most = 1024 if self.count_params() > 10**6 else 256 if widest <= 1024 else 64
        return next((n for n in range(most, most // 2, -1) if rows % n == 0), most)

    def _predict_one(self, x: Any) -> Any:
        """Compiled, since on one row Python's overhead is ten times the arithmetic."""
        if anywhere(~(abs(x.astype(np.float64)) <= float(np.finfo(self.dtype).max))):
            samples(self, x)  # It names the bad entry.
        with no_grad():
            return self(x, training=False).payload

    def classify(self, X: Any, threshold: float = 0.5) -> Array:
        """The label of each sample, (m,), or for outputs (m, …, C) of each position, (m, …).

        With one output, a probability of at least `threshold` means the second class. With
        several, the largest wins.
        """
        threshold = number("threshold", threshold)
        outputs = self.predict(X)
        if self.objective and not self._classifies:
            raise ValueError("this model predicts values, not classes; use predict")
        single = outputs.shape == self.output_shape
        numbers = class_numbers(outputs[None] if single else outputs, threshold)
        labels = numbers if self.classes is None else np.asarray(self.classes)[numbers]
        return labels[0] if single else labels  # type: ignore[no-any-return]

    def evaluate(
        self,
        X: Any,
        y: Any,
        batch_size: int | None = None,
        *,
        sample_weight: Any = None,
        verbose: object = None,
    ) -> dict[str, float]:
        """The loss and the metrics over all rows. `batch_size` changes only the memory used."""
        size = None if batch_size is None else whole_number("batch_size", batch_size)
        data = checked(self, self._objective, X, y, sample_weight)
        jit = None if self._is_worth_compiling(len(data.X)) else False
        self._loop(_score_step, jit).restart()
        return self._score(data, jit, size)

    def score(self, X: Any, y: Any) -> float:
        """The accuracy of a classifier. Otherwise R², or the mean R² of several outputs."""
        objective = self.objective or Objective.of("mse", None)  # Then the last layer decides.
        data = checked(self, objective, X, y)
        outputs = self.predict(data.X)
        if objective.classifies(self.layers[-1]):
            return float(accuracy(outputs, data.y))
        return r2(data.y.reshape(len(outputs), -1), outputs.reshape(len(outputs), -1))

    def _score(self, data: Data, jit: bool | None, size: int | None = None) -> dict[str, float]:
        rows, objective = len(data.X), self._objective
        batches, loop = (
            Batches(rows, size or self._scoring_rows(rows)),
            self._loop(_score_step, jit),
        )
        results = batches.run(loop, [self, objective], data.arrays(), 0, batches.per_epoch)
        figures = objective.combine(np.stack(results, -1, dtype=np.float64), batches.sizes)
        figures[0] += self._penalty()
        return dict(zip(objective.names, figures.tolist(), strict=True))

    def _penalty(self) -> float:
        with no_grad():
            penalty = self._objective.penalty(self.layers)
        return 0.0 if penalty is None else float(penalty.payload)

    @property
    def _objective(self) -> Objective:
        if self.objective is None:
            raise ValueError("this model has no loss yet; call model.compile(loss=…, optimizer=…)")
        return self.objective

    @property
    def _classifies(self) -> bool:
        return self._objective.classifies(self.layers[-1])

    # Training.

    @usage("model.compile(loss='mse', optimizer='adam', metrics=['mae'])")
    def compile(
        self,
        *,
        loss: str | Callable[..., Any],
        optimizer: str | optim.Optimizer = "sgd",
        metrics: Sequence[str] | None = None,
        l2: float = 0.0,
    ) -> Self:
        """Choose what `fit` trains for, and how.

        Args:
            loss: The name of a function in `tg.losses`, or a function `(prediction, target)`.
            optimizer: One from `tg.optim`, or "sgd", "rmsprop", "adam" or "adamw".
            metrics: Any of "accuracy", "mse" and "mae".
            l2: Adds l2 · Σ w² to the loss, over all parameters with two or more axes. Those are
                the layers' `w` and `u`, and not their biases, `gamma` or `beta`.
        """
        require_instance(optimizer)
        if not isinstance(optimizer, optim.Optimizer):
            optimizer = choice("optimizer", optimizer, optim.BY_NAME)()
        if optimizer.given_params and set(optimizer.params) != set(self.parameters()):
            raise ValueError(
                "fit trains all of the model's parameters, but this optimiser was made for others. "
                "Leave its params out; to freeze a weight, set its requires_grad to False."
            )
        self.objective, self.optimizer = Objective.of(loss, metrics, l2), optimizer
        return self

    @usage("model.fit(X, y, epochs=10, batch_size=32, lr=0.01)")
    def fit(
        self,
        X: Any,
        y: Any,
        epochs: int | None = None,
        batch_size: int | None = None,
        *,
        lr: float | None = None,
        validation_split: float = 0.0,
        validation_data: Sequence[Any] | None = None,
        shuffle: bool = True,
        callbacks: Iterable[Any] | None = None,
        sample_weight: Any = None,
        verbose: bool | int | None = None,
        jit: bool | None = None,
    ) -> Self:
        """Train, going on from the current weights. The figures go to `.history`.

        Args:
            X: The samples, of shape (m, *input_shape).
            y: Targets in the output's shape, or class numbers or text, without its last axis.
            epochs: The passes over the data. For `Sequential`, by default 1.
            batch_size: The rows in each step. For `Sequential`, by default 32.
            lr: A new learning rate for the optimiser.
            validation_split: The fraction of rows, from the end, to score and not train on.
            validation_data: `(X, y)` to score after each epoch instead.
            shuffle: Take the rows in a new order in each epoch.
            callbacks: `Callback`s, or functions `(model, epoch, logs)`.
            sample_weight: What to multiply the loss of each row (m,) or position (m, …) by.
            verbose: Show progress bars, which all but the linear models do by default.
            jit: Compile the step. By default it is compiled unless it holds code of yours.

        Raises:
            DivergenceError: The loss blew up. The history and the last good weights are kept.
        """
        epochs = None if epochs is None else whole_number("epochs", epochs)
        batch_size = None if batch_size is None else whole_number("batch_size", batch_size)
        lr = None if lr is None else number("the learning rate", lr, least=0)
        callbacks = callbacks if isinstance(callbacks, Iterable | None) else [callbacks]
        hooks = [as_callback(callback) for callback in callbacks or ()]
        training: Training | None = None

        def trained(error: BaseException) -> bool:
            steps_done = training is not None and training.good.steps_done > 0
            return steps_done or isinstance(error, DivergenceError)

        with undone_on_error([self, self.optimizer], unless=trained):
            self.feature_names = self.feature_names or column_names(X)
            data = checked(self, self._objective, X, y, sample_weight, learning=True)
            data, validation = with_validation(self, data, validation_split, validation_data)
            planned, size, optimizer = self._plan(data, epochs, batch_size, lr, hooks)
            for layer in self.layers:
                if isinstance(layer, Standardize) and not layer.rows.data:
                    layer.adapt_to_batches(self._input_of(layer, data.X))
            optimizer.attach(self.parameters())
            optimizer.require_steps_left()
            start = partial(self._training, optimizer, size, shuffle, jit)
            epochs = epochs or self._default_epochs(planned, data, hooks, start)
            training = start(data, validation)
            training.run(epochs, hooks, self._verbose if verbose is None else bool(verbose))
        return self

    def _training(
        self,
        optimizer: optim.Optimizer,
        size: int,
        shuffle: bool,
        jit: bool | None,
        data: Data,
        validation: Data | None,
    ) -> Training:
        batches = Batches(len(data.X), size, self.seed if shuffle else None, self._epochs_done)
        self._loop(_score_step, jit).restart()
        return Training(self, optimizer, data, batches, validation, jit)

    def _input_of(self, layer: Module, X: Array) -> Iterator[Array]:
        """What `layer` gets when the model is given `X`, a block of rows at a time."""

        def before(block: Array) -> Value:
            x = Value(block, requires_grad=False, dtype=self.dtype)
            for earlier in takewhile(lambda other: other is not layer, self.layers):
                x = earlier(x)
            return x

        return self._through(X, before)

    # Explaining. `describe` imports the means for it, so it is not loaded before it is needed.

    @usage("model.explain(x, y, 'w1_2_1')")
    def explain(
        self,
        x: Any,
        y: Any,
        weight: str | Value,
        index: Any = None,
        *,
        top: int = 5,
        lang: str = "en",
        digits: int = 4,
        lr: float | None = None,
        detail: bool = False,
        training: bool = False,
    ) -> "Explanation":
        """The chain rule for one weight, on one sample or a batch. The model does not change.

        The options are those of `tg.explain`.

        Args:
            weight: "w2_1_3" is layer 2, from node 1 to node 3. Also "b1_3", and "theta_1".
                Or a layer's tensor, with the `index` of an entry, counted from 0.
            lr: The rate in the update line. By default the optimiser's, if that is plain SGD.
            training: Turn dropout on.
        """
        from .describe import networks, trial

        options = {"top": top, "lang": lang, "digits": digits, "detail": detail}
        name = self.weights.identify(weight, index)
        with trial(self, x, y, training) as batch:
            return networks.explain(batch, name, lr, **options)

    def explore(
        self,
        x: Any,
        y: Any,
        *,
        weights: Iterable[str] = (),
        sample: int = 1,
        top: int = 5,
        lang: str = "en",
        digits: int = 4,
        lr: float | None = None,
        detail: bool = False,
        training: bool = False,
    ) -> "Page":
        """A page on which to click any weight and step through both passes, on a sample or a batch.

        Show it in a notebook, or `.save("page.html")`. The other options are those of `explain`.

        Args:
            weights: Names that the page must offer, if the model is too large for it to offer all.
            sample: The row of a batch whose values the nodes show, counted from 1.
        """
        from .describe import networks, trial

        options = {"top": top, "lang": lang, "digits": digits, "detail": detail}
        with trial(self, x, y, training) as batch:
            return networks.explore(batch, weights, sample, lr, **options)

    def draw(self, highlight: str | None = None, *, lang: str = "en") -> "Drawing":
        """The network diagram, with the weight named `highlight` and its paths picked out."""
        from .describe import network_of, networks

        return networks.draw(network_of(self), highlight, lang)

    def gradient_flow(
        self, x: Any, y: Any, *, lang: str = "en", training: bool = False
    ) -> "GradientFlow":
        """Each layer's activations and gradients on a batch, to print or to `.plot()`."""
        from .describe import networks, trial

        with trial(self, x, y, training) as batch:
            return networks.gradient_flow(batch, lang)

    # Saving.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model, with its training state, to one file for `tg.load`."""
        saving.save(self, path)

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, the input scaling and the class names to one file."""
        saving.save_weights(self, path)

    def load_weights(self, path: str | os.PathLike[str]) -> Self:
        """Take the weights from a file of `save` or `save_weights`, if all of them fit."""
        with undone_on_error([self]):
            saving.load_weights(self, path)
        return self

    # What the ready-made models do differently.

    def _meet(self, X: Array, y: Array) -> None:
        """Get ready for the first data. The linear models take their size from it."""

    def _plan(
        self,
        data: Data,
        epochs: int | None,
        size: int | None,
        lr: float | None,
        hooks: list[Callback],
    ) -> tuple[int, int, optim.Optimizer]:
        """The epochs, the batch size and the optimiser for one `fit`. It may add to `hooks`."""
        if self.optimizer is None:
            raise ValueError("this model has no optimiser; call model.compile(loss=…, optimizer=…)")
        if lr is not None:
            self.optimizer.lr = lr
        return epochs or 1, size or 32, self.optimizer

    def _default_epochs(
        self, planned: int, data: Data, hooks: list[Callback], start: Callable[..., Training]
    ) -> int:
        """How many of the `planned` epochs to take, if the user has not said."""
        return planned

    def _watched(self) -> list[Value]:
        """The values to log before every step, for `_keep_watched`."""
        return []

    def _keep_watched(self, logs: list[Array]) -> None:
        pass

    def _meet_file(self, record: dict[str, Any], arrays: dict[str, Array]) -> None:
        """Get ready for the weights in a file, as `_meet` and `_plan` do for data."""
        self.build(record["input_shape"])

    def _divergence_cause(self, rate: float, data: Data) -> str:
        first = next(iter(self.weighted_layers()), self.layers[0])
        return likely_cause(rate, self._input_of(first, data.X))

    def _plain_rate(self) -> float | None:
        """The rate, if the next step really is w ← w − α ∂L/∂w."""
        optimizer = self.optimizer
        plain = type(optimizer) is optim.SGD and not optimizer.momentum
        return float(optimizer.rate) if optimizer and plain else None


def _unpacked(layer: Module) -> list[Module]:
    """A plain stack as its layers, so that they get the outer model's seed, names and scaling."""
    if isinstance(layer, Sequential) and type(layer).forward is Sequential.forward:
        return layer.layers
    return [layer]


def _predict_step(model: Sequential, x: Any) -> list[Any]:
    with no_grad(), training_mode(False):
        return [model._on_rows(x).payload]


def _score_step(
    model: Sequential, objective: Objective, x: Any, y: Any, weights: Any = None
) -> list[Any]:
    with no_grad(), training_mode(False):
        return objective.measure(model._on_rows(x), y, weights)[1]
