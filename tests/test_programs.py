"""Five programs as a MindSpore user writes them, trained in every way that msnb can run them."""

import functools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import msnb as ms
from msnb import Parameter, Tensor, nn, notebook, ops
from msnb.nn.initializers import Normal, initializer

FROM_PYTORCH = Path(__file__).parent / "data" / "programs.json"
"""Each program's weights and data, and its loss and gradients. scripts/compare_programs.py writes it."""

STEPS = 12  # enough to reach native code


class VAE(nn.Cell):
    def __init__(self, width=16, hidden=12, latent=4):
        super().__init__()
        self.encoder = nn.SequentialCell(nn.Dense(width, hidden), nn.ELU(), nn.Dense(hidden, 2 * latent))
        self.decoder = nn.SequentialCell([nn.Dense(latent, hidden), nn.Tanh(), nn.Dense(hidden, width)])
        self.reconstruction = nn.BCEWithLogitsLoss(reduction="sum")
        self.beta = Parameter(Tensor(0.1, ms.float32), name="beta", requires_grad=False)

    def construct(self, x):
        mean, log_var = ops.chunk(self.encoder(x), 2, axis=-1)
        noise = ops.randn_like(mean) if self.training else 0.5
        z = mean + noise * ops.exp(0.5 * log_var)
        kl = -0.5 * ops.sum(1 + log_var - mean.pow(2) - log_var.exp())
        if self.training and self.beta < 1:
            self.beta += 0.1
        return (self.reconstruction(self.decoder(z), x) + self.beta * kl) / x.shape[0]


class NeuralODE(nn.Cell):
    def __init__(self, tolerance=5e-2):
        super().__init__()
        self.field = nn.SequentialCell(nn.Dense(3, 8), nn.Tanh(), nn.Dense(8, 2))
        self.tolerance = tolerance

    def slope(self, t, y):
        return self.field(ops.cat([y, ops.ones_like(y[:, :1]) * t], axis=1))

    def construct(self, y, target):
        t, h, steps = 0.0, 0.5, 0
        while t < 1.0:
            h = min(h, 1.0 - t)
            k1 = self.slope(t, y)
            k2 = self.slope(t + h, y + h * k1)
            error = ops.stop_gradient((h / 2 * (k2 - k1)).abs().max())
            steps += 1
            if steps > 200:
                raise RuntimeError(f"no progress at t={t}")
            if error > self.tolerance:
                h /= 2
                continue
            y, t = y + h / 2 * (k1 + k2), t + h
            if error < self.tolerance / 4:
                h *= 2
        return ops.mse_loss(y, target)


class Newton(nn.Cell):
    """Learns a penalty for logistic regression, through the Newton steps that fit it."""

    def __init__(self):
        super().__init__()
        self.log_penalty = Parameter(initializer("zeros", [3], ms.float32), name="log_penalty")

    def objective(self, w, x, y):
        return ops.softplus(-y * (x @ w)).mean() + 0.5 * (self.log_penalty.exp() * w**2).sum()

    def construct(self, x, y):
        gradient = ms.grad(self.objective)
        hessian = ms.jacrev(gradient)
        w = ops.zeros(3, ms.float32)
        for _ in range(20):
            g = gradient(w, x[:8], y[:8])
            if ops.norm(g) < 1e-4:
                break
            w -= ops.inverse(hessian(w, x[:8], y[:8])) @ g
        return ops.softplus(-y[8:] * (x[8:] @ w)).mean()


class Block(nn.Cell):
    def __init__(self, width, heads, length, p):
        super().__init__()
        self.heads = heads
        self.ln1, self.ln2 = nn.LayerNorm((width,), epsilon=1e-5), nn.LayerNorm((width,), epsilon=1e-5)
        self.qkv, self.proj = nn.Dense(width, 3 * width), nn.Dense(width, width)
        self.mlp = nn.SequentialCell(
            nn.Dense(width, 2 * width), nn.GELU(), nn.Dense(2 * width, width), nn.Dropout(p=p)
        )
        self.drop = nn.Dropout(p=p)
        self.mask = Tensor(np.tril(np.ones((length, length))), ms.bool_)

    def construct(self, x):
        B, T, C = x.shape
        q, k, v = (
            t.view(B, T, self.heads, -1).swapaxes(1, 2) for t in self.qkv(self.ln1(x)).split(C, axis=2)
        )
        att = (q @ k.swapaxes(-2, -1)) / math.sqrt(k.shape[-1])
        att = self.drop(ops.softmax(att.masked_fill(~self.mask[:T, :T], float("-inf")), axis=-1))
        x = x + self.proj((att @ v).transpose(0, 2, 1, 3).reshape(B, T, C))
        return x + self.mlp(self.ln2(x))


class GPT(nn.Cell):
    def __init__(self, vocab=12, width=8, length=6, layers=1, p=0.1):
        super().__init__()
        self.tok = nn.Embedding(vocab, width, embedding_table=Normal(0.3))
        self.pos = Parameter(initializer(Normal(0.3), (length, width)), name="pos")
        self.blocks = nn.CellList([Block(width, 2, length, p) for _ in range(layers)])
        self.ln = nn.LayerNorm((width,), epsilon=1e-5)

    def logits(self, ids):
        x = self.tok(ids) + self.pos[: ids.shape[1]]
        for block in self.blocks:
            x = block(x)
        return self.ln(x) @ self.tok.embedding_table.T

    def construct(self, ids, targets):
        logits = self.logits(ids)
        return ops.cross_entropy(logits.view(-1, logits.shape[-1]), targets.view(-1), ignore_index=-1)


class MAML(nn.Cell):
    def __init__(self):
        super().__init__()
        self.net = nn.SequentialCell(nn.Dense(1, 8), nn.Dense(8, 1))
        self.weights = ms.ParameterTuple(self.net.trainable_params())
        self.rate = Parameter(Tensor(0.05), name="rate")

    @staticmethod
    def loss(weights, x, y):
        w1, b1, w2, b2 = weights
        return ((ops.dense(ops.tanh(ops.dense(x, w1, b1)), w2, b2) - y) ** 2).mean()

    def task(self, x, y):
        fast = tuple(self.weights)
        for _ in range(2):
            grads = ms.grad(self.loss)(fast, x[:4], y[:4])
            fast = tuple(w - self.rate * g for w, g in zip(fast, grads))
        return self.loss(fast, x[4:], y[4:])

    def construct(self, xs, ys):
        return ms.vmap(self.task)(xs, ys).mean()


PROGRAMS = {"vae": VAE, "ode": NeuralODE, "newton": Newton, "gpt": GPT, "maml": MAML}
each_program = pytest.mark.parametrize("name", PROGRAMS)


def load(name):
    case, net = json.loads(FROM_PYTORCH.read_text())[name], PROGRAMS[name]()
    for parameter in net.trainable_params():
        parameter.set_data(Tensor(case["weights"][parameter.name]))
    ms.set_seed(0)
    return net, [*map(Tensor, case["data"])], case


def training_step(net):
    weights = net.set_train().trainable_params()
    groups = [
        {"params": [each for each in weights if each.ndim > 1], "weight_decay": 0.1},
        {"params": [each for each in weights if each.ndim <= 1]},
    ]
    if isinstance(net, GPT):
        optimizer = nn.AdamWeightDecay(groups, nn.CosineDecayLR(1e-3, 3e-2, 20))
    else:
        optimizer = nn.Adam(weights, 0.03)
    gradient = ms.value_and_grad(net, None, optimizer.parameters)

    def step(*data):
        loss, grads = gradient(*data)
        optimizer(ops.clip_by_global_norm(grads, 1.0))
        return loss

    return step


def losses(name, wrap, steps=STEPS):
    net, data, _ = load(name)
    step = wrap(training_step(net))
    return [step(*data).item() for _ in range(steps)]


@functools.cache
def eager_losses(name):
    return losses(name, lambda step: step)


@each_program
def test_the_loss_and_its_gradients_are_pytorchs(name, mode):
    net, data, case = load(name)
    loss, grads = ms.value_and_grad(net, None, net.trainable_params())(*data)
    assert loss.item() == pytest.approx(case["loss"], rel=1e-5)
    for parameter, grad in zip(net.trainable_params(), grads, strict=True):
        np.testing.assert_allclose(grad.asnumpy(), case["gradients"][parameter.name], rtol=1e-3, atol=1e-5)


@each_program
def test_compiled_training_follows_eager_training(name):
    expected = eager_losses(name)
    assert expected[-1] < expected[0]
    assert losses(name, ms.jit) == pytest.approx(expected, rel=1e-3)


@each_program
def test_training_on_four_devices_follows_eager_training(name):
    expected = eager_losses(name)[:3]
    ms.set_auto_parallel_context(parallel_mode="data_parallel", device_num=4)
    try:
        assert losses(name, ms.jit, 3) == pytest.approx(expected, rel=1e-3)
    finally:
        ms.reset_auto_parallel_context()


@each_program
def test_every_view_can_be_drawn_and_the_checker_is_content(name):
    net, data, _ = load(name)
    for view in (notebook.ir, notebook.monad, notebook.grad_graph):
        assert view(net, *data).to_dot().startswith("digraph")
    assert ms.graph_debug(net, *data).nan is None
    assert all(finding.ok for finding in ms.graph_check(net, *data).findings)


def test_a_whole_training_loop_compiles_in_a_cell(capsys):
    expected = eager_losses("gpt")
    net, data, _ = load("gpt")
    cell = "for i in range(40):\n    loss = step(*data)\n    if i % 10 == 0:\n        print(f'{i}: {loss}')"
    notebook.graph_mode(cell, {"step": training_step(net), "data": data}).run()
    printed = [float(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(printed) == 4 and printed[:2] == pytest.approx(expected[::10], rel=1e-3)


def test_greedy_decoding_until_a_token_is_one_loop():
    net, _, _ = load("gpt")

    def decode(ids):
        while ids.shape[1] < 9 and ids[0, -1] != 0:
            ids = ops.cat((ids, net.logits(ids[:, -6:])[:, -1].argmax(-1, keepdims=True)), 1)
        return ids

    for first in (0, 1, 5):
        assert ms.jit(decode)(Tensor([[first]])).tolist() == decode(Tensor([[first]])).tolist()
