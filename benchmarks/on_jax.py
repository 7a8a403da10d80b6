"""The workloads under jax.jit, written as a JAX user would tune them."""

import data
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def cross_entropy(logits, labels):
    return -(jax.nn.log_softmax(logits) * labels).sum(1).mean()


def mlp(w, x, labels):
    x = jnp.tanh(x @ w[0] + w[1])
    x = jnp.tanh(x @ w[2] + w[3])
    return cross_entropy(x @ w[4] + w[5], labels)


def cnn(w, x, labels):
    for kernel in w[:2]:
        x = jax.nn.relu(lax.conv(x, kernel, (1, 1), "VALID"))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return cross_entropy(x.reshape(32, 256) @ w[2], labels)


def attention(w, x, target):
    q, k, v = x @ w[0], x @ w[1], x @ w[2]
    scores = jax.nn.softmax(q @ k.transpose(0, 2, 1) * 0.125)
    return ((x + scores @ v @ w[3] - target) ** 2).mean()


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def resnet(w, x, labels):
    layers = iter(zip(w[0::3], w[1::3], w[2::3]))

    def conv(x, stride):
        kernel, scale, shift = next(layers)
        padding = [(kernel.shape[-1] // 2,) * 2] * 2
        x = lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "OIHW", "NHWC")
        )
        return normalized(x, (0, 1, 2)) * scale + shift

    x = jax.nn.relu(conv(x.transpose(0, 2, 3, 1), 1))
    for _, _, stride in data.RESNET_BLOCKS:
        y = conv(jax.nn.relu(conv(x, stride)), 1)
        x = jax.nn.relu(y + (conv(x, stride) if stride > 1 else x))
    return cross_entropy(x.mean((1, 2)) @ w[-1], labels)


def gpt(w, ids, following):
    x = w[0][ids] + w[1]
    batch, length, width = x.shape
    for layer in range(data.GPT_LAYERS):
        scale, shift, qkv, out, scale2, shift2, up, down = w[2 + 8 * layer : 10 + 8 * layer]
        h = (normalized(x, -1) * scale + shift) @ qkv
        q, k, v = h.reshape(batch, length, 3, data.GPT_HEADS, -1).transpose(2, 0, 3, 1, 4)
        scores = jax.nn.softmax(q @ k.transpose(0, 1, 3, 2) * q.shape[-1] ** -0.5 + data.causal_mask(length))
        x = x + (scores @ v).transpose(0, 2, 1, 3).reshape(x.shape) @ out
        x = x + jax.nn.gelu((normalized(x, -1) * scale2 + shift2) @ up) @ down
    logits = (normalized(x, -1) * w[-2] + w[-1]).reshape(-1, width) @ w[0].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), following.reshape(-1, 1), 1).mean()


def stepper(update, state, batch):
    update = jax.jit(update, donate_argnums=0)
    state, batch = jax.device_put(state), jax.device_put(batch)

    def step():
        nonlocal state
        loss, state = update(state, *batch)
        jax.block_until_ready(state)
        return float(loss)

    return step


def trained(model, inputs):
    weights, *batch = inputs()

    def update(w, *batch):
        loss, grads = jax.value_and_grad(model)(w, *batch)
        return loss, [p - data.LR * g for p, g in zip(w, grads)]

    return stepper(update, weights, batch)


def embedding():
    """JAX has no sparse gradient, so the lazy Adam update is written out by rows."""
    table, ids, target = data.embedding()

    def update(state, ids, target):
        table, m, v, t = state
        loss, g = jax.value_and_grad(lambda rows: ((rows - target) ** 2).mean())(table[ids])
        rows, where = jnp.unique(ids, return_inverse=True, size=len(ids), fill_value=len(table))
        g = jax.ops.segment_sum(g, where, len(ids))
        m, v = m.at[rows].set(0.9 * m[rows] + 0.1 * g), v.at[rows].set(0.999 * v[rows] + 0.001 * g * g)
        rate = data.LR * jnp.sqrt(1 - 0.999 ** (t + 1)) / (1 - 0.9 ** (t + 1))
        return loss, (table.at[rows].add(-rate * m[rows] / (jnp.sqrt(v[rows]) + 1e-8)), m, v, t + 1)

    return stepper(update, (table, np.zeros_like(table), np.zeros_like(table), np.float32(0)), (ids, target))


def swing(angle, speed):
    """JAX cannot reverse a while loop, so this scans to the bound and skips the finished steps."""

    def advance(state):
        angle, speed, elapsed, _ = state
        speed = speed - data.DT * jnp.sin(angle)
        elapsed = elapsed + data.DT
        return angle + data.DT * speed, speed, elapsed, elapsed + (speed * speed).sum() > data.SWING_LIMIT

    def body(state, _):
        return lax.cond(state[3], lambda s: s, advance, state), None

    state, _ = lax.scan(body, (angle, speed, jnp.float32(0), False), length=data.MAX_STEPS)
    return (state[0] ** 2).sum()


def smooth(x):
    gelu = 0.5 * x * (1.0 + jnp.tanh(0.79788456 * (x + 0.044715 * x * x * x)))
    return (gelu * jnp.exp(-x * x)).sum()


def gradient(function, *inputs):
    inputs, derivative = jax.device_put(inputs), jax.jit(jax.grad(function))
    return lambda: float(np.asarray(derivative(*inputs))[-1])


WORKLOADS = {
    "mlp_small": lambda: trained(mlp, data.mlp_small),
    "mlp_large": lambda: trained(mlp, data.mlp_large),
    "cnn": lambda: trained(cnn, data.cnn),
    "attention": lambda: trained(attention, data.attention),
    "embedding": embedding,
    "resnet": lambda: trained(resnet, data.resnet),
    "gpt": lambda: trained(gpt, data.gpt),
    "loop": lambda: gradient(swing, *data.loop()),
    "elementwise": lambda: gradient(smooth, data.elementwise()),
}
