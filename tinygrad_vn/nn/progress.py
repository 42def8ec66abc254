"""Progress bars for `fit`."""

from typing import Any

_MOST_LINES = 30  # With more epochs than this, they all share one bar.


class Progress:
    """One bar for each epoch, which stays as its line of figures, or one bar for a long run."""

    def __init__(self, epochs: int, steps: int, shown: bool) -> None:
        self.epochs, self.steps, self.shown = epochs, steps, shown
        self.each_epoch = shown and epochs <= _MOST_LINES
        self._bar: Any = None

    def show(self, steps_done: int, figures: dict[str, float]) -> None:
        """Move on to `steps_done`, counted over all epochs."""
        if not self.shown:
            return
        epoch, step = divmod(steps_done - 1, self.steps)
        done = step + 1 if self.each_epoch else steps_done // self.steps
        text = ", ".join(f"{name}={figure:.4g}" for name, figure in figures.items())
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                desc=f"Epoch {epoch + 1}/{self.epochs}" if self.each_epoch else "Epochs",
                total=self.steps if self.each_epoch else self.epochs,
                bar_format="{desc} |{bar:12}| {n_fmt}/{total_fmt} [{elapsed}]{postfix}",
                initial=done,
                postfix=text,
            )
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(done - self._bar.n)
        if self.each_epoch and step + 1 == self.steps:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
