"""The workloads in eager PyTorch."""

import data
import torch
import torch.nn.functional as F


def cross_entropy(logits, labels):
    return -(F.log_softmax(logits, -1) * labels).sum(1).mean()


def mlp(w, x, labels):
    x = torch.tanh(x @ w[0] + w[1])
    x = torch.tanh(x @ w[2] + w[3])
    return cross_entropy(x @ w[4] + w[5], labels)


def cnn(w, x, labels):
    for kernel in w[:2]:
        x = F.max_pool2d(F.relu(F.conv2d(x, kernel)), 2)
    return cross_entropy(x.reshape(32, 256) @ w[2], labels)


def attention(w, x, target):
    q, k, v = x @ w[0], x @ w[1], x @ w[2]
    scores = F.softmax(q @ k.transpose(1, 2) * 0.125, -1)
    return ((x + scores @ v @ w[3] - target) ** 2).mean()


def resnet(w, x, labels):
    layers = iter(zip(w[0::3], w[1::3], w[2::3]))

    def conv(x, stride):
        kernel, scale, shift = next(layers)
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        return F.batch_norm(x, None, None, scale, shift, training=True)

    x = F.relu(conv(x, 1))
    for _, _, stride in data.RESNET_BLOCKS:
        y = conv(F.relu(conv(x, stride)), 1)
        x = F.relu(y + (conv(x, stride) if stride > 1 else x))
    return cross_entropy(x.mean((2, 3)) @ w[-1], labels)


def gpt(w, ids, following):
    x = F.embedding(ids, w[0]) + w[1]
    batch, length, width = x.shape
    for layer in range(data.GPT_LAYERS):
        scale, shift, qkv, out, scale2, shift2, up, down = w[2 + 8 * layer : 10 + 8 * layer]
        h = F.layer_norm(x, (width,), scale, shift) @ qkv
        q, k, v = h.reshape(batch, length, 3, data.GPT_HEADS, -1).permute(2, 0, 3, 1, 4)
        h = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + h.transpose(1, 2).reshape(x.shape) @ out
        x = x + F.gelu(F.layer_norm(x, (width,), scale2, shift2) @ up, approximate="tanh") @ down
    logits = F.layer_norm(x, (width,), w[-2], w[-1]).reshape(-1, width) @ w[0].T
    return F.cross_entropy(logits, following.reshape(-1).long())


def lookup(w, ids, target):
    return ((F.embedding(ids, w[0], sparse=True) - target) ** 2).mean()


def train(model, weights, *batch, optimizer=torch.optim.SGD):
    weights = [torch.tensor(w, requires_grad=True) for w in weights]
    batch, optimizer = [torch.tensor(part) for part in batch], optimizer(weights, lr=data.LR)

    def step():
        optimizer.zero_grad()
        loss = model(weights, *batch)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def swing(angle, speed):
    elapsed = torch.tensor(0.0)
    while elapsed < data.MAX_STEPS * data.DT:
        speed = speed - data.DT * torch.sin(angle)
        angle = angle + data.DT * speed
        elapsed = elapsed + data.DT
        if elapsed + (speed * speed).sum() > data.SWING_LIMIT:
            break
    return (angle * angle).sum()


def smooth(x):
    gelu = 0.5 * x * (1.0 + torch.tanh(0.79788456 * (x + 0.044715 * x * x * x)))
    return (gelu * torch.exp(-x * x)).sum()


def gradient(function, first, *rest):
    first, rest = torch.tensor(first, requires_grad=True), [torch.tensor(part) for part in rest]
    return lambda: torch.autograd.grad(function(first, *rest), first)[0][-1].item()


WORKLOADS = {
    "mlp_small": lambda: train(mlp, *data.mlp_small()),
    "mlp_large": lambda: train(mlp, *data.mlp_large()),
    "cnn": lambda: train(cnn, *data.cnn()),
    "attention": lambda: train(attention, *data.attention()),
    "embedding": lambda: train(
        lookup, data.embedding()[:1], *data.embedding()[1:], optimizer=torch.optim.SparseAdam
    ),
    "resnet": lambda: train(resnet, *data.resnet()),
    "gpt": lambda: train(gpt, *data.gpt()),
    "eager": lambda: train(mlp, *data.mlp_small()),
    "loop": lambda: gradient(swing, *data.loop()),
    "elementwise": lambda: gradient(smooth, data.elementwise()),
}
