"""Find the rates of a predator-prey system from noisy counts, by descent through its solver."""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_vn as tg

NAMES, TRUTH = ["births", "predation", "growth", "deaths"], np.array([1.1, 0.4, 0.1, 0.4])
START, STEPS, DT = np.array([6.0, 2.0]), 2000, 0.01


def slope(state, rates):
    (hares, lynxes), (births, predation, growth, deaths) = state, rates
    return np.stack([(births - predation * lynxes) * hares, (growth * hares - deaths) * lynxes])


def solve(rates):
    """Both populations after each Runge-Kutta step, in shape (STEPS, 2)."""

    def step(state, _):
        k1 = slope(state, rates)
        k2 = slope(state + DT / 2 * k1, rates)
        k3 = slope(state + DT / 2 * k2, rates)
        k4 = slope(state + DT * k3, rates)
        state = state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return state, state

    return tg.scan(step, START, length=STEPS)[1]


counted = solve(TRUTH)[::50] * np.random.default_rng(0).lognormal(0, 0.05, (STEPS // 50, 2))
guess = np.array([0.8, 0.3, 0.15, 0.5])
log_rates = tg.Value(np.log(guess))  # Whatever its logarithm, a rate is positive.
optimizer = tg.optim.Adam([log_rates], lr=0.02)


@tg.jit
def train():
    optimizer.zero_grad()
    loss = tg.losses.mse(np.log(solve(np.exp(log_rates))[::50]), np.log(counted))
    loss.backward()
    optimizer.step()
    return loss


for _ in range(2000):
    train()
found = np.exp(log_rates.data)
for name, rate, true in zip(NAMES, found, TRUTH, strict=True):
    print(f"{name:>9} = {rate:.2f}   (true value {true})")
print(train.report())

t = DT * np.arange(1, STEPS + 1)
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
for i, name in enumerate(["hares", "lynxes"]):
    axes.plot(t[::50], counted[:, i], f"C{i}.", label=f"{name}, counted")
    axes.plot(t, solve(guess)[:, i], f"C{i}:", alpha=0.6, label="first guess")
    axes.plot(t, solve(found)[:, i], f"C{i}", label="fit")
axes.set(xlabel="years", ylabel="thousands", title="Four rates, fitted through 2,000 solver steps")
figure.legend(loc="outside right center")
figure.savefig("differential_equation.png", dpi=120)
print("wrote differential_equation.png")
