"""Programs that use the API as MindSpore's beginner tutorials do, on the digits in MNIST's files."""

import struct

import numpy as np
import pytest

import msnb as mindspore
from msnb import Parameter, Tensor, nn, ops
from msnb.amp import DynamicLossScaler, FixedLossScaleManager, all_finite, auto_mixed_precision
from msnb.dataset import GeneratorDataset, MnistDataset, load_digits, transforms, vision
from msnb.train import CheckpointConfig, LossMonitor, Model, ModelCheckpoint


@pytest.fixture(scope="module")
def mnist(tmp_path_factory):
    folder, (images, labels) = tmp_path_factory.mktemp("MNIST_Data"), load_digits()
    images, labels = (255 * (images / images.max())).astype(np.uint8), labels.astype(np.uint8)
    for name, prefix, part in (("train", "train", slice(640)), ("test", "t10k", slice(640, 840))):
        (folder / name).mkdir()
        count = len(labels[part])
        header = struct.pack(">4I", 2051, count, 8, 8)
        (folder / name / f"{prefix}-images-idx3-ubyte").write_bytes(header + images[part].tobytes())
        header = struct.pack(">2I", 2049, count)
        (folder / name / f"{prefix}-labels-idx1-ubyte").write_bytes(header + labels[part].tobytes())
    return folder


@pytest.fixture(autouse=True)
def seeded(mode):
    mindspore.set_seed(1)


def batches(folder):
    steps = [vision.Rescale(1 / 255, 0), vision.Normalize(mean=(0.3,), std=(0.4,)), vision.HWC2CHW()]
    dataset = MnistDataset(str(folder)).map(steps, "image")
    return dataset.map(transforms.TypeCast(mindspore.int32), "label").batch(32)


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.flatten = nn.Flatten()
        self.layers = nn.SequentialCell(
            nn.Dense(64, 32, weight_init="HeUniform", bias_init="zeros"), nn.ReLU(), nn.Dense(32, 10)
        )

    def construct(self, x):
        return self.layers(self.flatten(x))


def accuracy(model, dataset):
    model.set_train(False)
    right = total = 0
    for data, label in dataset.create_tuple_iterator():
        right += (model(data).argmax(1) == label).asnumpy().sum()
        total += len(data)
    return right / total


def test_quick_start_training_and_saving(mnist, tmp_path):
    dataset, model, loss_fn = batches(mnist / "train"), Classifier(), nn.CrossEntropyLoss()
    assert dataset.get_col_names() == ["image", "label"] and dataset.get_dataset_size() == 20
    assert next(dataset.create_dict_iterator())["image"].shape == (32, 1, 8, 8)
    optimizer = nn.SGD(model.trainable_params(), 0.3)

    def forward(data, label):
        logits = model(data)
        return loss_fn(logits, label), logits

    gradient = mindspore.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    for _ in range(3):
        model.set_train()
        for data, label in dataset.create_tuple_iterator():
            (loss, _), grads = gradient(data, label)
            optimizer(grads)
    assert float(f"{loss.asnumpy():>7f}") < 1
    score = accuracy(model, batches(mnist / "test"))
    assert score > 0.8

    mindspore.save_checkpoint(model, str(tmp_path / "model.ckpt"))
    model = Classifier()
    not_loaded, _ = mindspore.load_param_into_net(
        model, mindspore.load_checkpoint(str(tmp_path / "model.ckpt"))
    )
    assert not_loaded == [] and accuracy(model, batches(mnist / "test")) == score


def test_tensors():
    from msnb.nn.initializers import Normal, One

    ones = Tensor(shape=(2, 2), dtype=mindspore.float32, init=One())
    assert Tensor(shape=(2, 2), dtype=mindspore.float32, init=Normal()).abs().max() < 0.1
    assert (ones.itemsize, ones.nbytes, ones.ndim, ones.size, ones.strides) == (4, 16, 2, 4, (8, 4))
    assert (
        str(Tensor([1, 0]).dtype) == "Int64" and ops.zeros_like(Tensor(np.eye(2))).dtype == mindspore.float64
    )
    x = Tensor(np.array([[0, 1], [2, 3]]).astype(np.float32))
    assert [f"{part}" for part in (x[0], x[1, 1], x[:, -1], x[..., 0])] == [
        "[0. 1.]",
        "3.0",
        "[1. 3.]",
        "[0. 2.]",
    ]
    assert ((x + 4) % 3 // ones).tolist() == [[1, 2], [0, 1]]
    assert (ops.concat((x, ones), axis=0).shape, ops.stack([x, ones]).shape) == ((4, 2), (2, 2, 2))


def test_data_of_your_own():
    class Squares:
        def __getitem__(self, index):
            return np.float32([index]), np.float32([index**2])

        def __len__(self):
            return 4

    dataset = GeneratorDataset(source=Squares(), column_names=["data", "label"], shuffle=False)
    dataset = dataset.map(lambda x: x * 2, "data").shuffle(buffer_size=4).batch(batch_size=4)
    [(data, label)] = dataset
    assert sorted(zip(data[:, 0].tolist(), label[:, 0].tolist())) == [(0, 0), (2, 1), (4, 4), (6, 9)]


def test_building_a_network():
    model = Classifier()
    chances = nn.Softmax(axis=1)(model(ops.ones((1, 8, 8), mindspore.float32)))
    assert chances.sum().item() == pytest.approx(1) and chances.argmax(1).shape == (1,)
    shapes = {name: (param.shape, param[:2].shape) for name, param in model.parameters_and_names()}
    assert shapes["layers.0.weight"] == ((32, 64), (2, 64)) and "Dense" in f"{model}"


def test_automatic_differentiation():
    x, y = ops.ones(5, mindspore.float32), ops.zeros(3, mindspore.float32)
    w, b = Parameter(Tensor(np.zeros((5, 3)), mindspore.float32), name="w"), Parameter(y, name="b")

    def with_logits(x, y, w, b):
        z = ops.matmul(x, w) + b
        return ops.binary_cross_entropy_with_logits(z, y, ops.ones_like(z), ops.ones_like(z)), z

    def stopped(*args):
        loss, z = with_logits(*args)
        return loss, ops.stop_gradient(z)

    with_aux, (z,) = mindspore.grad(with_logits, (2, 3), has_aux=True)(x, y, w, b)
    both, cut = (mindspore.grad(function, (2, 3))(x, y, w, b) for function in (with_logits, stopped))
    assert [grads[1][0].item() for grads in (with_aux, both, cut)] == pytest.approx([1 / 6, 7 / 6, 1 / 6])
    assert z.tolist() == [0, 0, 0]


def test_static_graphs():
    class Jitted(Classifier):
        @mindspore.jit
        def construct(self, x):
            return self.layers(self.flatten(x))

    @mindspore.jit_class
    class Settings:
        factor = Tensor(2.0)

    @mindspore.jit
    def run(x):
        return model(x) * Settings().factor

    model, x = Jitted(), Tensor(np.ones([3, 1, 8, 8]).astype(np.float32))
    expected = Classifier.construct(model, x).asnumpy()
    for found in (model(x), run(x) / 2, mindspore.jit(model.layers, jit_level="O1")(x.reshape(3, 64))):
        np.testing.assert_allclose(found.asnumpy(), expected, atol=1e-5)


def test_mixed_precision_by_hand(mnist):
    model, loss_fn = auto_mixed_precision(Classifier(), "O2"), nn.CrossEntropyLoss()
    optimizer = nn.Adam(model.trainable_params(), 0.02)
    scaler = DynamicLossScaler(scale_value=2**20, scale_factor=2, scale_window=50)

    def forward(data, label):
        logits = model(data)
        return scaler.scale(loss_fn(logits, label)), logits

    gradient = mindspore.value_and_grad(forward, None, model.trainable_params(), has_aux=True)

    @mindspore.jit
    def step(data, label):
        (loss, _), grads = gradient(data, label)
        loss, is_finite = scaler.unscale(loss), all_finite(grads)
        if is_finite:
            loss = ops.depend(loss, optimizer(scaler.unscale(grads)))
        scaler.adjust(is_finite)
        return loss

    losses = [step(*batch).item() for _ in range(2) for batch in batches(mnist / "train")]
    assert losses[-1] < losses[0] / 2 and scaler.scale_value < 2**20


def test_model(mnist, tmp_path, capsys):
    net = Classifier()
    optimizer = nn.Momentum(net.trainable_params(), 0.03, 0.9)
    options = {"amp_level": "O2", "loss_scale_manager": FixedLossScaleManager()}
    model = Model(net, loss_fn=nn.CrossEntropyLoss(), optimizer=optimizer, metrics={"accuracy"}, **options)
    saver = ModelCheckpoint("mnist", str(tmp_path), config=CheckpointConfig(save_checkpoint_steps=20))
    model.fit(2, batches(mnist / "train"), batches(mnist / "test"), callbacks=[saver, LossMonitor(20)])
    assert model.eval(batches(mnist / "test"))["accuracy"] > 0.8
    assert "Eval result: epoch 2, metrics: {'accuracy': 0." in capsys.readouterr().out
    assert saver.latest_ckpt_file_name.endswith("mnist-2_20.ckpt")


def test_the_words_of_earlier_versions():
    x = Tensor([[0.0, 0.0], [1.0, 3.0]])
    np.testing.assert_allclose(ops.logsumexp(x, axis=1, keep_dims=True)[0].asnumpy(), [np.log(2)])
    assert ops.amax(x, axis=1, keep_dims=True).tolist() == [[0], [3]]
    assert ops.argmax(x, axis=0).tolist() == [1, 1]
    assert ops.tile(x, multiples=(1, 2)).shape == (2, 4)
    assert x.clip(xmin=1, xmax=2).tolist() == [[1, 1], [1, 2]]
    assert (x.item(2), x.item((1, 1))) == (1, 3)


def test_a_subclass_uses_what_mindspores_base_classes_hold():
    class Loss(nn.LossBase):
        def construct(self, x, y):
            return self.reduce_sum(self.mul(x, self.cast(y, mindspore.float32)))

    class Step(nn.TrainOneStepCell):
        def construct(self, *inputs):
            gradients = self.grad(self.network, self.weights)(*inputs, 1.0)
            return self.optimizer(self.grad_reducer(gradients) if self.reducer_flag else gradients)

    net = nn.SequentialCell(nn.Dense(1, 1, "ones", has_bias=False))
    Step(nn.WithLossCell(net, Loss()), nn.SGD(net.trainable_params(), 0.5))(Tensor([[2.0]]), Tensor([[3]]))
    assert net.cell_list[0].weight.item() == -2
