"""Random statements over a list of arrays: expressions, views and writes."""

import clarray as ca

SHAPES = [(36, 36), (36, 36), (12, 3, 36), (1296,), (36,)]


def random_slice(rng, extent, length):
    step = rng.choice([each for each in (1, 1, 1, -1, 2, -3) if abs(each) * (length - 1) < extent])
    reach = abs(step) * (length - 1)
    low = rng.randint(0, extent - 1 - reach)
    return slice(low, low + reach + 1, step) if step > 0 else slice(low + reach, low - 1 if low else None, step)


def window(rng, x, shape):
    """Some view of `x` that broadcasts to `shape`."""
    x = x.T if rng.random() < 0.3 else x
    x = x[(0,) * max(x.ndim - len(shape), 0) + (...,)]
    wanted = shape[len(shape) - x.ndim :]
    return x[(*(random_slice(rng, n, m if m <= n else 1) for n, m in zip(x.shape, wanted, strict=True)), ...)]


def expression(rng, xp, arrays, shape, depth=2):
    if depth == 0 or rng.random() < 0.2:
        return window(rng, rng.choice(arrays), shape)
    a, b = (expression(rng, xp, arrays, shape, depth - 1) for _ in range(2))
    return rng.choice([lambda: a + b, lambda: a * 3 - b, lambda: xp.where(a > b, a, -b)])()


def step(rng, xp, arrays):
    x = rng.choice(arrays)
    part = x[(*(random_slice(rng, n, rng.randint((n + 1) // 2, n)) for n in x.shape), ...)]
    action = rng.choice(
        ["map", "map", "view", "reshape", "write", "update", "update", "sum", "product", "drop", "read"]
    )
    if action == "map":
        arrays.append((x + expression(rng, xp, arrays, x.shape)).copy("C"))
    elif action == "view":
        arrays.append(part.T if rng.random() < 0.5 else part)
    elif action == "reshape":
        arrays.append(x.reshape(rng.choice([n for n in range(1, 40) if x.size % n == 0]), -1))
    elif action == "write":
        part[...] = expression(rng, xp, arrays, part.shape)
    elif action == "update":
        target = rng.choice([x, part])
        target += expression(rng, xp, arrays, target.shape, depth=1)
    elif action == "sum":
        arrays.append((x * x).sum(rng.randrange(x.ndim), keepdims=True).copy("C"))
    elif action == "product" and x.ndim == 2 and x.shape[0] < 100:
        arrays.append((x @ (x + 1).T - x[:, :1]).copy("C"))
    elif action == "drop" and len(arrays) > 2:
        del arrays[rng.randrange(len(arrays))]
    elif action == "read" and xp is ca:
        ca.evaluate(x)
