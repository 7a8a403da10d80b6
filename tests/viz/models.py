"""Programs of the sizes that people bring, as cells. Tests and benchmarks/explorer.py share them."""

SETUP = """import numpy as np
import msnb as ms
from msnb import Tensor, nn, ops

class Block(nn.Cell):
    def __init__(self, before, after, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(before, after, 3, stride)
        self.bn1 = nn.BatchNorm2d(after)
        self.conv2 = nn.Conv2d(after, after, 3)
        self.bn2 = nn.BatchNorm2d(after)
        self.down = None
        if stride > 1:
            self.down = nn.SequentialCell(nn.Conv2d(before, after, 1, stride), nn.BatchNorm2d(after))

    def construct(self, x):
        h = ops.relu(self.bn1(self.conv1(x)))
        h = self.bn2(self.conv2(h))
        skip = self.down(x) if self.down else x
        return ops.relu(h + skip)

def stage(before, after, stride):
    return nn.SequentialCell(Block(before, after, stride), Block(after, after, 1))

class ResNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2)
        self.bn1 = nn.BatchNorm2d(64)
        self.pool = nn.MaxPool2d(3, 2, "same")
        self.layer1 = stage(64, 64, 1)
        self.layer2 = stage(64, 128, 2)
        self.layer3 = stage(128, 256, 2)
        self.layer4 = stage(256, 512, 2)
        self.fc = nn.Dense(512, 10)

    def construct(self, x):
        x = self.pool(ops.relu(self.bn1(self.conv1(x))))
        x = self.layer2(self.layer1(x))
        x = self.layer4(self.layer3(x))
        return self.fc(x.mean((2, 3)))

class Layer(nn.Cell):
    def __init__(self, width):
        super().__init__()
        self.norm1 = nn.LayerNorm((width,))
        self.attention = nn.MultiheadAttention(width, 4, batch_first=True)
        self.norm2 = nn.LayerNorm((width,))
        self.mlp = nn.SequentialCell(nn.Dense(width, 4 * width), nn.GELU(), nn.Dense(4 * width, width))

    def construct(self, x):
        h = self.norm1(x)
        x = x + self.attention(h, h, h)[0]
        return x + self.mlp(self.norm2(x))

class Transformer(nn.Cell):
    def __init__(self, width=64):
        super().__init__()
        self.embed = nn.Embedding(100, width)
        self.blocks = nn.CellList([Layer(width) for _ in range(12)])
        self.norm = nn.LayerNorm((width,))
        self.head = nn.Dense(width, 10)

    def construct(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x)[:, 0])

class Tagger(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(100, 16)
        self.lstm = nn.LSTM(16, 32, batch_first=True)
        self.head = nn.Dense(32, 10)

    def construct(self, tokens):
        states, _ = self.lstm(self.embed(tokens))
        return self.head(states[:, -1])

def MLP():
    hidden = [layer for _ in range(10) for layer in (nn.Dense(64, 64), nn.ReLU())]
    return nn.SequentialCell(nn.Dense(20, 64), nn.ReLU(), *hidden, nn.Dense(64, 10))

def training(net):
    criterion = nn.CrossEntropyLoss()
    def forward(data, labels):
        return criterion(net(data), labels)
    optimizer = nn.Adam(net.trainable_params())
    return ms.value_and_grad(forward, None, optimizer.parameters), optimizer

x, w, a = Tensor([1.0, 2.0]), Tensor(1.5), Tensor(10.0)
labels = Tensor([1, 2], ms.int32)
"""

LOOP = """y = x
while y.sum() < 20:
    if y.sum() < 10:
        y = y * w
    else:
        y = y + w * x
(y * y).sum()"""

NEWTON = """root = a
while abs(root * root - a) > 1e-4:
    step = (root * root - a) / (2 * root)
    if abs(step) > 1:
        step = step / 2
    root = root - step
root"""

STEP = """loss, grads = gradient(data, labels)
optimizer(grads)
loss"""

NETS = {
    "MLP": ("MLP()", "ops.ones((2, 20))"),
    "ResNet-18": ("ResNet()", "ops.ones((2, 3, 32, 32))"),
    "transformer": ("Transformer()", "ops.ones((2, 16), ms.int32)"),
    "LSTM": ("Tagger()", "ops.ones((2, 12), ms.int32)"),
}


def cells(options=""):
    """By name: the cell to run first, and the one that draws."""
    magic = f"%%graph_mode {options}".strip()
    found = {}
    for name, code, inputs in ("loop", LOOP, "x,w"), ("Newton", NEWTON, "a"):
        found[name] = "", f"{magic}\n{code}"
        found[f"{name}, gradient"] = "", f"{magic} --grad {inputs} --show grad\n{code}"
    for name, (net, data) in NETS.items():
        found[name] = f"net, data = {net}, {data}", f"{magic}\nnet(data)"
        train = "gradient, optimizer = training(net.set_train())"
        found[f"{name}, training"] = train, f"{magic} --show grad\n{STEP}"
    return found
