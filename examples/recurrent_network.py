"""A small recurrent network learns a sentence by heart, one letter after another.

Backpropagation through time needs nothing special: the loop below builds one long graph.
"""

import numpy as np

import tinygrad_vn as tg

TEXT, HIDDEN = "the chain rule runs back through time.", 32

letters = sorted(set(TEXT))
codes = np.array([letters.index(letter) for letter in TEXT])
rng = np.random.default_rng(0)
embedding = tg.Value(rng.normal(0, 0.3, (len(letters), HIDDEN)))  # One row for each letter.
memory = tg.Value(rng.normal(0, 0.1, (HIDDEN, HIDDEN)))
readout = tg.Value(rng.normal(0, 0.1, (HIDDEN, len(letters))))


def advance(state, code):
    """The state, of shape (HIDDEN,), after reading one more letter."""
    return np.tanh(state @ memory + embedding[code])


optimizer = tg.optim.Adam([embedding, memory, readout], lr=0.02)
for step in range(101):
    states = [np.zeros(HIDDEN)]
    for code in codes[:-1]:
        states.append(advance(states[-1], code))
    next_letters = tg.softmax(np.stack(states[1:]) @ readout)
    loss = tg.losses.categorical_crossentropy(next_letters, codes[1:])

    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 25 == 0:
        print(f"step {step:3}: loss {loss:.4f}")

with tg.no_grad():
    state, written = np.zeros(HIDDEN), [codes[0]]
    while len(written) < len(TEXT):
        state = advance(state, written[-1])
        written.append(np.argmax(state @ readout))
print("from its first letter:", "".join(letters[code] for code in written))
