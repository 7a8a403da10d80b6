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
    "loop": lambda: gradient(swing, *data.loop()),
    "elementwise": lambda: gradient(smooth, data.elementwise()),
}
