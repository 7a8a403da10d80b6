"""The workloads in MindSpore's API. MindSpore and msnb both run this file as it is."""

import data
import mindspore as ms
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

ms.set_context(mode=ms.GRAPH_MODE)


class Model(nn.Cell):
    def __init__(self, weights):
        super().__init__()
        self.w = ParameterTuple([Parameter(Tensor(w), name=f"w{i}") for i, w in enumerate(weights)])


def cross_entropy(logits, labels):
    return -(ops.log_softmax(logits, -1) * labels).sum(1).mean()


class Mlp(Model):
    def construct(self, x, labels):
        x = ops.tanh(ops.matmul(x, self.w[0]) + self.w[1])
        x = ops.tanh(ops.matmul(x, self.w[2]) + self.w[3])
        return cross_entropy(ops.matmul(x, self.w[4]) + self.w[5], labels)


class Cnn(Model):
    def __init__(self, weights):
        super().__init__(weights)
        self.conv1 = ops.Conv2D(out_channel=6, kernel_size=5)
        self.conv2 = ops.Conv2D(out_channel=16, kernel_size=5)
        self.pool = ops.MaxPool(kernel_size=2, strides=2)

    def construct(self, x, labels):
        x = self.pool(ops.relu(self.conv1(x, self.w[0])))
        x = self.pool(ops.relu(self.conv2(x, self.w[1])))
        return cross_entropy(ops.matmul(x.reshape(32, 256), self.w[2]), labels)


class Attention(Model):
    def construct(self, x, target):
        q, k, v = ops.matmul(x, self.w[0]), ops.matmul(x, self.w[1]), ops.matmul(x, self.w[2])
        scores = ops.softmax(ops.matmul(q, k.transpose(0, 2, 1)) * 0.125, -1)
        error = x + ops.matmul(ops.matmul(scores, v), self.w[3]) - target
        return (error * error).mean()


def convolution(weights, stride):
    kernel, _, _ = (next(weights) for _ in range(3))  # BatchNorm2d starts with the same scale and shift
    fan_out, fan_in, size, _ = kernel.shape
    return nn.SequentialCell(
        nn.Conv2d(fan_in, fan_out, size, stride, "pad", size // 2, weight_init=Tensor(kernel)),
        nn.BatchNorm2d(fan_out),
    )


class Residual(nn.Cell):
    def __init__(self, weights, stride):
        super().__init__()
        self.first, self.second = convolution(weights, stride), convolution(weights, 1)
        self.shortcut = convolution(weights, stride) if stride > 1 else nn.Identity()

    def construct(self, x):
        return ops.relu(self.second(ops.relu(self.first(x))) + self.shortcut(x))


class Resnet(nn.Cell):
    def __init__(self, weights):
        super().__init__()
        weights = iter(weights)
        self.stem = convolution(weights, 1)
        self.blocks = nn.SequentialCell([Residual(weights, stride) for _, _, stride in data.RESNET_BLOCKS])
        self.head = Parameter(Tensor(next(weights)), name="head")

    def construct(self, x, labels):
        x = self.blocks(ops.relu(self.stem(x)))
        return cross_entropy(ops.matmul(x.mean((2, 3)), self.head), labels)


class Gpt(Model):
    def __init__(self, weights):
        super().__init__(weights)
        self.mask = Tensor(data.causal_mask(len(weights[1])))
        self.norm = ops.LayerNorm(-1, -1, 1e-5)

    def construct(self, ids, following):
        w = self.w
        x = ops.gather(w[0], ids, 0) + w[1]
        batch, length, width = x.shape
        for layer in range(data.GPT_LAYERS):
            scale, shift, qkv, out, scale2, shift2, up, down = w[2 + 8 * layer : 10 + 8 * layer]
            h = ops.matmul(self.norm(x, scale, shift)[0], qkv)
            q, k, v = ops.unstack(h.reshape(batch, length, 3, data.GPT_HEADS, -1).transpose(2, 0, 3, 1, 4))
            scores = ops.softmax(ops.matmul(q, k.transpose(0, 1, 3, 2)) * q.shape[-1] ** -0.5 + self.mask, -1)
            x = x + ops.matmul(ops.matmul(scores, v).transpose(0, 2, 1, 3).reshape(x.shape), out)
            x = x + ops.matmul(ops.gelu(ops.matmul(self.norm(x, scale2, shift2)[0], up), "tanh"), down)
        logits = ops.matmul(self.norm(x, w[-2], w[-1])[0].reshape(-1, width), w[0].T)
        return ops.cross_entropy(logits, following.reshape(-1))


class Embedding(nn.Cell):
    def __init__(self, table):
        super().__init__()
        self.lookup = nn.EmbeddingLookup(*table.shape, param_init=Tensor(table), sparse=True)

    def construct(self, ids, target):
        error = self.lookup(ids) - target
        return (error * error).mean()


def train(net, *batch, optimizer=nn.SGD):
    step = nn.TrainOneStepCell(net, optimizer(net.trainable_params(), learning_rate=data.LR))
    step.set_train()
    batch = [Tensor(part) for part in batch]
    return lambda: float(step(*batch).asnumpy())


def trained(model, inputs):
    weights, *batch = inputs()
    return train(model(weights), *batch)


def eager():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    return trained(Mlp, data.mlp_small)


def swing(angle, speed):
    elapsed = Tensor(0.0, ms.float32)
    while elapsed < data.MAX_STEPS * data.DT:
        speed = speed - data.DT * ops.sin(angle)
        angle = angle + data.DT * speed
        elapsed = elapsed + data.DT
        if elapsed + (speed * speed).sum() > data.SWING_LIMIT:
            break
    return (angle * angle).sum()


def smooth(x):
    gelu = 0.5 * x * (1.0 + ops.tanh(0.79788456 * (x + 0.044715 * x * x * x)))
    return (gelu * ops.exp(-x * x)).sum()


def gradient(function, *inputs):
    inputs = [Tensor(part) for part in inputs]
    derivative = ms.grad(ms.jit(function))
    return lambda: float(derivative(*inputs).asnumpy()[-1])


WORKLOADS = {
    "mlp_small": lambda: trained(Mlp, data.mlp_small),
    "mlp_large": lambda: trained(Mlp, data.mlp_large),
    "cnn": lambda: trained(Cnn, data.cnn),
    "attention": lambda: trained(Attention, data.attention),
    "embedding": lambda: train(Embedding(data.embedding()[0]), *data.embedding()[1:], optimizer=nn.LazyAdam),
    "resnet": lambda: trained(Resnet, data.resnet),
    "gpt": lambda: trained(Gpt, data.gpt),
    "eager": eager,
    "loop": lambda: gradient(swing, *data.loop()),
    "elementwise": lambda: gradient(smooth, data.elementwise()),
}
