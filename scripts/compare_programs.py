"""Write tests/data/programs.json: the programs of tests/test_programs.py, computed by PyTorch in float64.

Run it with an interpreter that has PyTorch: `PYTHON scripts/compare_programs.py`.
"""

import json
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

random = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (scale * random.normal(size=shape)).round(2)


def layers(sizes):
    weights = {f"{name}.weight": normal(out, into, scale=0.4) for name, (into, out) in sizes.items()}
    return weights | {f"{name}.bias": normal(out, scale=0.1) for name, (_, out) in sizes.items()}


def dense(p, name, x):
    return F.linear(x, p[f"{name}.weight"], p[f"{name}.bias"])


def vae(p, x):
    mean, log_var = dense(p, "encoder.2", F.elu(dense(p, "encoder.0", x))).chunk(2, -1)
    logits = dense(p, "decoder.2", dense(p, "decoder.0", mean + 0.5 * (log_var / 2).exp()).tanh())
    posterior = torch.distributions.Normal(mean, (log_var / 2).exp())
    kl = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1)).sum()
    return (F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + 0.1 * kl) / len(x)


def ode(p, y, target):
    def slope(t, y):
        return dense(p, "field.2", dense(p, "field.0", F.pad(y, (0, 1), value=t)).tanh())

    t, h = 0.0, 0.5
    while t < 1:
        h = min(h, 1 - t)
        k1 = slope(t, y)
        k2 = slope(t + h, y + h * k1)
        if (error := (h / 2 * (k2 - k1)).abs().max()) > 0.05:
            h /= 2
        else:
            y, t, h = y + h / 2 * (k1 + k2), t + h, h * 2 if error < 0.05 / 4 else h
    return F.mse_loss(y, target)


def newton(p, x, y):
    def objective(w):
        return F.softplus(-y[:8] * (x[:8] @ w)).mean() + (p["log_penalty"].exp() * w * w).sum() / 2

    w = torch.zeros(3, dtype=torch.float64)
    while (g := torch.func.grad(objective)(w)).norm() >= 1e-4:
        w = w - torch.linalg.solve(torch.func.hessian(objective)(w), g)
    return F.softplus(-y[8:] * (x[8:] @ w)).mean()


def gpt(p, ids, targets):
    def norm(name, x):
        return F.layer_norm(x, (8,), p[f"{name}.gamma"], p[f"{name}.beta"])

    x = p["tok.embedding_table"][ids] + p["pos"]
    q, k, v = dense(p, "blocks.0.qkv", norm("blocks.0.ln1", x)).view(4, 6, 3, 2, 4).permute(2, 0, 3, 1, 4)
    attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + dense(p, "blocks.0.proj", attended.transpose(1, 2).flatten(2))
    hidden = F.gelu(dense(p, "blocks.0.mlp.0", norm("blocks.0.ln2", x)), approximate="tanh")
    logits = norm("ln", x + dense(p, "blocks.0.mlp.2", hidden)) @ p["tok.embedding_table"].T
    return F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)


def maml(p, xs, ys):
    def loss(p, x, y):
        return F.mse_loss(dense(p, "net.1", dense(p, "net.0", x).tanh()), y)

    total = 0
    for x, y in zip(xs, ys):
        fast = p
        for _ in range(2):
            grads = torch.func.grad(loss)(fast, x[:4], y[:4])
            fast = {name: value - p["rate"] * grads[name] for name, value in fast.items()}
        total = total + loss(fast, x[4:], y[4:])
    return total / len(xs)


def cases():
    sizes = {"encoder.0": (16, 12), "encoder.2": (12, 8), "decoder.0": (4, 12), "decoder.2": (12, 16)}
    yield vae, layers(sizes), [(normal(8, 16) > 0) * 1.0]
    y = normal(8, 2)
    yield ode, layers({"field.0": (3, 8), "field.2": (8, 2)}), [y, y[:, ::-1] * [2, -2]]
    x = normal(16, 3)
    yield newton, {"log_penalty": normal(3)}, [x, np.sign(x[:, 0] + 0.3 * x[:, 1])]
    sizes = {"qkv": (8, 24), "proj": (8, 8), "mlp.0": (8, 16), "mlp.2": (16, 8)}
    weights = layers({f"blocks.0.{name}": size for name, size in sizes.items()})
    weights |= {"tok.embedding_table": normal(12, 8, scale=0.3), "pos": normal(6, 8, scale=0.3)}
    for name in ("blocks.0.ln1", "blocks.0.ln2", "ln"):
        weights |= {f"{name}.gamma": normal(8), f"{name}.beta": normal(8, scale=0.1)}
    ids = (random.integers(0, 12, (4, 1)) + np.arange(6)) % 12
    yield gpt, weights, [ids, np.where(ids == 3, -1, (ids + 1) % 12)]
    x = normal(4, 8, 1)
    weights = layers({"net.0": (1, 8), "net.1": (8, 1)}) | {"rate": np.array(0.05)}
    yield maml, weights, [x, np.sin(x + normal(4, 1, 1)).round(2)]


def answer(program, weights, data):
    p = {name: torch.tensor(value, requires_grad=True) for name, value in weights.items()}
    loss = program(p, *map(torch.tensor, data))
    loss.backward()
    return {
        "weights": {name: value.tolist() for name, value in weights.items()},
        "data": [each.tolist() for each in data],
        "loss": loss.item(),
        "gradients": {name: value.grad.numpy().round(7).tolist() for name, value in p.items()},
    }


if __name__ == "__main__":
    answers = {program.__name__: answer(program, weights, data) for program, weights, data in cases()}
    (Path(__file__).parents[1] / "tests/data/programs.json").write_text(json.dumps(answers) + "\n")
