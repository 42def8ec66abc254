"""`Sequential`: a stack of layers that can be trained, scored, explained and saved."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from .. import optim
from ..checks import choice, number, whole_number
from ..engine.value import Value
from . import saving
from .batches import Batches
from .callbacks import Callback, as_callback
from .data import Array, Data, hold_out
from .divergence import DivergenceError, likely_cause
from .layers import Standardize
from .module import Module
from .objective import Objective, class_numbers
from .predictor import Predictor, column_names
from .steps import is_all_builtin
from .training import Training
from .undo import undone_on_error
from .usage import require_instance, usage

if TYPE_CHECKING:
    from ..chain_rule import Drawing, Explanation, Page
    from .flow import GradientFlow


class Sequential(Predictor):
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

    @usage("Sequential([Dense(8, 'relu'), Dense(1)], input_shape=(3,))")
    def __init__(
        self,
        layers: Iterable[Module] = (),
        *,
        input_shape: Any = None,
        seed: int | None = None,
        dtype: Any = "float32",
    ) -> None:
        super().__init__(layers, input_shape=input_shape, seed=seed, dtype=dtype)
        self.history: dict[str, list[float]] = {}
        self.optimizer: optim.Optimizer | None = None
        self._epochs_done = 0

    @usage("model.compile(loss='mse', optimizer='adam', metrics=['mae'])")
    def compile(
        self,
        *,
        loss: str | Callable[..., Any],
        optimizer: str | optim.Optimizer = "sgd",
        metrics: Sequence[str] | None = None,
    ) -> Self:
        """Choose what `fit` trains for, and how.

        Args:
            loss: The name of a function in `tg.losses`, or a function `(prediction, target)`.
            optimizer: One from `tg.optim`, or "sgd", "adam" or "adamw" with its defaults.
            metrics: Any of "accuracy", "mse" and "mae".
        """
        require_instance(optimizer)
        if not isinstance(optimizer, optim.Optimizer):
            optimizer = choice("optimizer", optimizer, optim.BY_NAME)()
        if optimizer.given_params and set(optimizer.params) != set(self.parameters()):
            raise ValueError(
                "fit trains all of the model's parameters, but this optimiser was made for others. "
                "Leave its params out; to freeze a weight, set its requires_grad to False."
            )
        self.objective, self.optimizer = Objective.of(loss, metrics), optimizer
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
            y: Targets in the output's shape, or m labels: class numbers or text.
            epochs: The passes over the data. For `Sequential`, by default 1.
            batch_size: The rows in each step. For `Sequential`, by default 32.
            lr: A new learning rate for the optimiser.
            validation_split: The fraction of rows, from the end, to score and not train on.
            validation_data: `(X, y)` to score after each epoch instead.
            shuffle: Take the rows in a new order in each epoch.
            callbacks: `Callback`s, or functions `(model, epoch, logs)`.
            sample_weight: Shape (m,): what to multiply each row's loss by.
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

        def trained(error: Exception) -> bool:
            return isinstance(error, DivergenceError) or bool(training and training.good.steps_done)

        with undone_on_error([self], unless=trained):
            self.feature_names = self.feature_names or column_names(X)
            data, self.classes = self._data(X, y, sample_weight, self.classes, learning=True)
            data, validation = self._with_validation(data, validation_split, validation_data)
            epochs, batch_size, optimizer = self._plan(data, epochs, batch_size, lr, hooks)
            self._adapt_scaling(data.X)
            optimizer.attach(self.parameters())
            optimizer.require_steps_left()
            batches = Batches(
                len(data.X), batch_size, self.seed if shuffle else None, self._epochs_done
            )
            if jit is None:
                jit = self._objective.is_builtin and is_all_builtin(self, optimizer)
            jit = jit and optimizer._compiles
            training = Training(self, self._objective, optimizer, data, batches, validation, jit)
            training.run(epochs, hooks, self._verbose if verbose is None else bool(verbose))
        return self

    @usage("model.explain(x, y, 'w1_2_1')")
    def explain(
        self,
        x: Any,
        y: Any,
        weight: str,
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
            lr: The rate in the update line. By default the optimiser's, if that is plain SGD.
            training: Turn dropout on.
        """
        from .explaining import explain

        return explain(
            self, x, y, weight, lr, training, top=top, lang=lang, digits=digits, detail=detail
        )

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
        from .exploring import explore

        options = {"top": top, "lang": lang, "digits": digits, "detail": detail}
        return explore(self, x, y, weights, sample, lr, training, **options)

    def draw(self, highlight: str | None = None, *, lang: str = "en") -> "Drawing":
        """The network diagram, with the weight named `highlight` and its paths picked out."""
        from .diagram import draw

        return draw(self, highlight, lang)

    def gradient_flow(
        self, x: Any, y: Any, *, lang: str = "en", training: bool = False
    ) -> "GradientFlow":
        """Each layer's activations and gradients on a batch, to print or to `.plot()`."""
        from .flow import gradient_flow

        return gradient_flow(self, x, y, lang, training)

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

    _verbose = True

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

    # The parts of `fit`.

    def _with_validation(
        self, data: Data, fraction: float, given: Sequence[Any] | None
    ) -> tuple[Data, Data | None]:
        """The rows to train on, and those to score after each epoch."""
        if fraction and given is not None:
            raise ValueError("give validation_split or validation_data, not both")
        if fraction:
            labels = data.y if data.y.shape[1:] != self.output_shape else class_numbers(data.y)
            return hold_out(data, fraction, labels if self._classifies else None)
        if given is None:
            return data, None
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise TypeError("validation_data is a pair: (X, y)")
        try:
            return data, self._data(given[0], given[1], None, self.classes)[0]
        except (TypeError, ValueError) as error:
            raise type(error)(f"in validation_data, {error}") from None

    def _input_of(self, layer: Module, X: Array) -> Iterator[Array]:
        """What `layer` gets when the model is given `X`, a block of rows at a time."""

        def before(block: Array) -> Value:
            x = Value(block, requires_grad=False, dtype=self.dtype)
            for earlier in self.layers[: self.layers.index(layer)]:
                x = earlier(x)
            return x

        return self._through(X, before)

    def _adapt_scaling(self, X: Array) -> None:
        for layer in self.layers:
            if isinstance(layer, Standardize) and not layer.rows.data:
                layer.adapt_to_batches(self._input_of(layer, X))
