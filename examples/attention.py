"""One block of attention learns to do sums that are spelt out, one character at a time.

It is the task of character_lstm.py, in plain NumPy calls on values.
"""

import numpy as np

import tinygrad_vn as tg

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
SUMS = [f"{WORDS[a]} plus {WORDS[b]} is {WORDS[a + b]}." for a in range(11) for b in range(11 - a)]
LETTERS = sorted(set("".join(SUMS)))
LENGTH, WIDTH, HEADS, BATCH = 28, 64, 4, 32


def numbers(text):
    return [LETTERS.index(letter) for letter in text.ljust(LENGTH + 1)]


def exercises(rng):
    """Each sum's characters (m, LENGTH), and the character that follows each."""
    rows = rng.permutation([numbers(text) for text in SUMS])
    return rows[:, :-1], rows[:, 1:]


def starting_weights(rng):
    shapes = {"letters": (len(LETTERS), WIDTH), "places": (LENGTH, WIDTH)}
    shapes |= dict.fromkeys(["query", "key", "value", "mix"], (WIDTH, WIDTH))
    shapes |= {"up": (WIDTH, 2 * WIDTH), "down": (2 * WIDTH, WIDTH), "out": (WIDTH, len(LETTERS))}
    return {name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()}


def logits(w, x, xp=np, softmax=tg.softmax):
    """At each place in `x`, the scores of the next character. `xp` is NumPy or one like it."""

    def normalised(h):
        return h / xp.sqrt((h * h).mean(-1)[..., None] + 1e-5)

    h = w["letters"][x] + w["places"]
    query, key, value = (
        (normalised(h) @ w[name]).reshape(len(x), LENGTH, HEADS, -1).swapaxes(1, 2)
        for name in ("query", "key", "value")
    )
    # Each place weighs those up to itself by how well their keys answer its query.
    scores = query @ key.swapaxes(2, 3) / (WIDTH // HEADS) ** 0.5
    earlier = xp.arange(LENGTH)[:, None] >= xp.arange(LENGTH)
    heard = softmax(xp.where(earlier, scores, -1e9)) @ value
    h = h + heard.swapaxes(1, 2).reshape(h.shape) @ w["mix"]
    h = h + xp.tanh(normalised(h) @ w["up"]) @ w["down"]
    return normalised(h) @ w["out"]


def train_step(weights, optimizer, x, y):
    optimizer.zero_grad()
    loss = tg.losses.categorical_crossentropy(tg.softmax(logits(weights, x)), y)
    loss.backward()
    optimizer.step()
    return loss


def finished(text, scores_of):
    """`text` with the likeliest character added, again and again, up to a full stop."""
    while not text.endswith(".") and len(text) < LENGTH:
        scores = scores_of(np.array([numbers(text)[:-1]]))
        text += LETTERS[np.argmax(scores[0, len(text) - 1])]
    return text


def report(scores_of):
    answers = [finished(text[: text.index(" is ") + 4], scores_of) for text in SUMS]
    print(*answers[14::17], sep="\n")
    print(f"{sum(map(str.__eq__, answers, SUMS))} of {len(SUMS)} sums are right")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    weights = {name: tg.Value(w, name) for name, w in starting_weights(rng).items()}
    optimizer = tg.optim.Adam(
        weights.values(), lr=0.003, schedule=tg.optim.CosineSchedule(steps=1500)
    )
    step = tg.jit(train_step)
    for number in range(1500):
        loss = step(weights, optimizer, *(part[:BATCH] for part in exercises(rng)))
        if number % 300 == 0:
            print(f"step {number:4}: loss {loss:.3f}")
    with tg.no_grad():
        report(lambda x: logits(weights, x).data)
