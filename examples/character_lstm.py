"""An LSTM learns to do sums that are spelt out, by predicting each next character."""

import numpy as np
from attention import LENGTH, LETTERS, exercises, report

import tinygrad_vn as tg
from tinygrad_vn.nn import LSTM, Dense, Embedding, Sequential

X, y = exercises(np.random.default_rng(0))  # Both (m, LENGTH): a label for each place.
model = Sequential(
    [Embedding(len(LETTERS), 16), LSTM(64, return_sequences=True), Dense(len(LETTERS), "softmax")],
    input_shape=LENGTH,
    seed=0,
)
model.compile(
    loss="categorical_crossentropy", optimizer=tg.optim.Adam(lr=0.01), metrics=["accuracy"]
)
model.summary()
model.fit(X, y, epochs=500, batch_size=22, verbose=False)
print(f"loss {model.history['loss'][0]:.3f} at first, and {model.history['loss'][-1]:.3f} at last")
report(model.predict)
