"""Networks learn from real data: the UCI digits, and the Zen of Python (Tim Peters, public domain)."""

import codecs
import contextlib
import io

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor, nn
from msnb.dataset import load_digits


@pytest.fixture(autouse=True)
def seeded_and_compiled():
    ms.set_seed(0)
    ms.set_context(mode=ms.GRAPH_MODE)


def train(net, inputs, labels, rates, batch):
    """One step of Adam on a random batch for each learning rate."""
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), nn.Adam(net.trainable_params(), rates.tolist()))
    step.set_train()
    for rows in np.random.default_rng(0).integers(len(inputs), size=(len(rates), batch)):
        step(Tensor(inputs[rows]), Tensor(labels[rows]))
    net.set_train(False)


def accuracy(net, inputs, labels):
    return (net(Tensor(inputs)).asnumpy().argmax(-1) == labels).mean()


def test_the_digits():
    images, labels = load_digits()
    assert (images.shape, images.dtype, images.min(), images.max()) == ((1797, 8, 8), np.float32, 0, 1)
    assert np.bincount(labels).tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]


def test_a_cnn_reads_97_percent_of_held_out_digits():
    images, labels = load_digits()
    images, held_out = images[:, None], np.random.default_rng(0).random(len(labels)) < 0.25
    net = nn.SequentialCell(
        nn.Conv2d(1, 12, 3), nn.BatchNorm2d(12), nn.ReLU(), nn.MaxPool2d(2, 2),
        nn.Conv2d(12, 24, 3), nn.BatchNorm2d(24), nn.ReLU(),
        nn.Flatten(), nn.Dropout(p=0.1), nn.Dense(24 * 4 * 4, 10),
    )  # fmt: skip
    train(net, images[~held_out], labels[~held_out], np.linspace(0.01, 0.0005, 250), 32)
    assert accuracy(net, images[held_out], labels[held_out]) >= 0.97


WINDOW, WIDTH = 20, 32


class Recurrent(nn.Cell):
    def __init__(self, letters):
        super().__init__()
        self.embed = nn.Embedding(letters, WIDTH, embedding_table=ms.nn.initializers.Normal(1.0))
        self.lstm, self.head = nn.LSTM(WIDTH, 2 * WIDTH, batch_first=True), nn.Dense(2 * WIDTH, letters)

    def construct(self, ids):
        return self.head(self.lstm(self.embed(ids))[0])


class OneBlock(nn.Cell):
    def __init__(self, letters):
        super().__init__()
        self.embed = nn.Embedding(letters, WIDTH, embedding_table=ms.nn.initializers.Normal(0.3))
        self.places = ms.Parameter(ms.nn.initializers.initializer("normal", (WINDOW, WIDTH)))
        self.block = nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, 0.0, batch_first=True)
        self.head, self.future = nn.Dense(WIDTH, letters), Tensor(np.triu(np.ones((WINDOW, WINDOW), bool), 1))

    def construct(self, ids):
        return self.head(self.block(self.embed(ids) + self.places, self.future))


@pytest.mark.parametrize("model, steps", [(Recurrent, 150), (OneBlock, 400)])
def test_a_model_learns_the_next_character(model, steps):
    with contextlib.redirect_stdout(io.StringIO()):
        import this
    letters, text = np.unique(list(codecs.decode(this.s, "rot13").lower()), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(text, WINDOW + 1)
    inputs, labels = windows[:, :-1], windows[:, 1:]
    pairs = np.zeros((len(letters), len(letters)))
    np.add.at(pairs, (inputs, labels), 1)
    best_from_one_character = pairs.max(1).sum() / pairs.sum()

    net = model(len(letters))
    train(net, inputs, labels, np.linspace(0.02, 0.002, steps), 16)
    assert accuracy(net, inputs, labels) > 2 * best_from_one_character

    # It has not done so by looking ahead.
    changed = np.concatenate([inputs[:4, :10], inputs[4:8, 10:]], 1)
    np.testing.assert_allclose(*(net(Tensor(x))[:, :10].asnumpy() for x in (inputs[:4], changed)), atol=1e-4)
