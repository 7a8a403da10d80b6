"""The record of each public name of dataset. Values are worked out by hand, or are MindSpore 2.10's."""

import functools
import struct
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from records import Record, Transform

import msnb as ms
from msnb import dataset
from msnb.dataset import config, text, transforms, vision

# Sources and samplers


def column(data):
    return [row[0].item() for row in data]


def one_digit(mnist):
    Path("train-images-idx3-ubyte").write_bytes(struct.pack(">4IB", 0x803, 1, 1, 1, 200))
    Path("train-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 0x801, 1, 7))
    return [each.item() for each in next(iter(mnist(".")))]


def seed_repeats_the_order(set_seed):
    data = dataset.NumpySlicesDataset(np.arange(20))
    first, again, other = ((set_seed(seed), column(data)) for seed in (1, 1, 2))
    return first == again != other


def one_picture(cifar, file, labels):
    Path(file).write_bytes(bytes(labels) + bytes([1] * 1024 + [2] * 1024 + [3] * 1024))
    with pytest.warns(match="has 1 images and not 10,000"):
        image, *labels = next(iter(cifar(".", "test")))
    return [*image[31, 31].tolist(), *(label.item() for label in labels)]


def pets():
    for number, name in enumerate(["cat/a.png", "cat/b.png", "dog/a.png"]):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("L", (1, 1), number).save(name)
    return "."


def sampled(sampler):
    return column(dataset.NumpySlicesDataset(np.arange(5), sampler=sampler))


def numbers(name="n"):
    return dataset.NumpySlicesDataset([5, 6, 7], name, shuffle=False)


def after_setting(setter, getter, value):
    before = getter()
    setter(value)
    try:
        return getter()
    finally:
        setter(before)


def written(contents):
    Path("data").write_text(contents)
    return "data"


def schema_of(cls):
    schema = cls()
    (
        schema.add_column("a", ms.uint8, [2, 3]),
        schema.add_column("b", "float32"),
        schema.add_column("c", bool, [-1]),
    )
    return schema


def outline(data):
    """Also whether two epochs have the same rows, and the rows differ."""
    first, second = (sorted(row[0].tolist() for row in data) for _ in range(2))
    types = [each.name for each in data.output_types()]
    return str((len(data), data.output_shapes(), types, first == second and first[0] != first[1]))


DATASET = {
    "FakeImageDataset": Record(
        lambda it: outline(it(5, (2, 3, 3))), "(5, [[2, 3, 3], []], ['uint8', 'uint32'], True)"
    ),
    "RandomDataset": Record(
        lambda it: outline(it(5, schema_of(dataset.Schema), ["a", "b"])),
        "(5, [[2, 3], []], ['uint8', 'float32'], True)",
    ),
    "Schema": Record(
        lambda it: str(dataset.RandomDataset(9, schema_of(it)).output_shapes(True)), "[[2, 3], [], [None]]"
    ),
    "CSVDataset": Record(
        lambda it: column(it(written("n,s\n1,x\n2,y\n"), ",", [0, ""], shuffle=False)), [1, 2]
    ),
    "TextFileDataset": Record(
        lambda it: column(it(written("a\n\n b \nc"), shuffle=False)), ["a", " b ", "c"]
    ),
    "FashionMnistDataset": Record(one_digit, [200, 7]),
    "KMnistDataset": Record(one_digit, [200, 7]),
    "Cifar10Dataset": Record(lambda it: one_picture(it, "test_batch.bin", [9]), [1, 2, 3, 9]),
    "Cifar100Dataset": Record(lambda it: one_picture(it, "test.bin", [19, 99]), [1, 2, 3, 19, 99]),
    "ImageFolderDataset": Record(
        lambda it: [(x.max().item(), y.item()) for x, y in it(pets(), shuffle=False, decode=True)],
        [(0, 0), (1, 0), (2, 1)],
    ),
    "PaddedDataset": Record(lambda it: column(numbers() + it([{"n": np.array(0)}])), [5, 6, 7, 0]),
    "zip": Record(lambda it: [(a + b).item() for a, b in it((numbers("a"), numbers("b").skip(1)))], [11, 13]),
    "BatchInfo": Record(
        lambda it: [len(n) for [n] in numbers().batch(lambda info: it.get_batch_num(info) + 1)], [1, 2]
    ),
    "Shuffle": Record(lambda it: column(dataset.NumpySlicesDataset([5, 6, 7], shuffle=it.FALSE)), [5, 6, 7]),
    "Sampler": Record(
        lambda it: sampled(type("Own", (it,), {"__iter__": lambda s: iter(range(0, s.num_samples, 2))})()),
        [0, 2, 4],
    ),
    "SequentialSampler": Record(lambda it: sampled(it(1, 2)), [1, 2]),
    "RandomSampler": Record(lambda it: sorted(sampled(it())), [0, 1, 2, 3, 4]),
    "SubsetSampler": Record(lambda it: sampled(it([3, 0, 1], 2)), [3, 0]),
    "SubsetRandomSampler": Record(lambda it: sorted(sampled(it([3, 0]))), [0, 3]),
    "WeightedRandomSampler": Record(lambda it: sampled(it([0, 0, 2, 0, 0], 3)), [2, 2, 2]),
    "DistributedSampler": Record(lambda it: sampled(it(2, 1, False)), [1, 3, 0]),
    "PKSampler": Record(
        lambda it: [y.item() for _, y in dataset.ImageFolderDataset(pets(), sampler=it(2))], [0, 0, 1, 1]
    ),
    "Dataset": Record(lambda it: column(it("n", lambda _: [(np.array(4),)]).repeat(2)), [4, 4]),
    "NumpySlicesDataset": Record(lambda it: column(it([5, 6, 7], sampler=[2, 0])), [7, 5]),
    "GeneratorDataset": Record(lambda it: column(it(lambda: range(5), "n", num_samples=2)), [0, 1]),
    "MnistDataset": Record(one_digit, [200, 7]),
    "load_digits": Record(lambda it: it()[0].shape, (1797, 8, 8)),
}

# Images

IMAGE = np.arange(12, dtype=np.uint8).reshape(3, 4, 1)
GREY = np.arange(0, 200, 10, dtype=np.uint8).reshape(4, 5)
COLOURS = np.array([[[200, 100, 50], [0, 40, 120]]], np.uint8)  # whose greys are 124.2 and 37.16
SPOT = np.pad(np.array([[130]], np.uint8), 1)
CORNERS = [[0, 0], [4, 0], [4, 3], [0, 3]]
PAIR = np.arange(2.0).reshape(2, 1, 1, 1) * np.ones((8, 8, 1))  # a black image and a white one


def png():
    Image.fromarray(COLOURS).save("a.png")
    return "a.png"


def encoded():
    return np.fromfile(png(), np.uint8)


def outcomes(transform, given):
    """All that it gives in many tries, in order."""
    return sorted({tuple(np.ravel(transform(given)).tolist()) for _ in range(200)})


def labels_follow_images(mix):
    results = [mix(PAIR, np.eye(2)) for _ in range(20)]
    assert any(0 < labels[0, 1] < 1 for _, labels in results)
    return all(np.allclose(images.mean((1, 2, 3)), labels[:, 1]) for images, labels in results)


def changes_of(augment):
    image = np.dstack([GREY, GREY[::-1], GREY // 2])
    results = [augment(image) for _ in range(200)]
    return len({each.tobytes() for each in results}) > 12, {(each.shape, each.dtype) for each in results} == {
        (image.shape, image.dtype)
    }


MOVED = np.pad(GREY, [(1, 0), (1, 0)])[:4, :5]

FIELD, BOX = np.pad(np.full((3, 2), 255, np.uint8), [(1, 2), (1, 5)]), np.array([[1, 1, 2, 3, 7]], "f")


def boxes_follow_pixels(transform):
    """The box is white on black. Says how many of its rows there were, over many tries."""
    results = [transform(FIELD, BOX) for _ in range(60)]
    for image, boxes in results:
        marked = np.zeros(image.shape, bool)
        for left, top, width, height, label in boxes.round().astype(int):
            marked[top : top + height, left : left + width] = label == 7
        assert np.array_equal(marked, image > 127)
    return sorted({len(boxes) for _, boxes in results})


def reread(write):
    write("image", COLOURS)
    return vision.read_image("image")


FLAT = np.full((8, 8, 3), 100, np.uint8)

VISION = {
    "AutoAugment": Record(
        lambda it: [changes_of(it(each)) for each in vision.AutoAugmentPolicy], [(True, True)] * 3
    ),
    "AutoAugmentPolicy": Record(lambda it: [each.value for each in it], ["imagenet", "cifar10", "svhn"]),
    "Erase": Transform(
        (1, 1, 2, 3, 9), GREY[:3], [[0, 10, 20, 30, 40], [50, 9, 9, 9, 90], [100, 9, 9, 9, 140]]
    ),
    "RandomLighting": Record(  # the roots of the sums of squares of AlexNet's components
        lambda it: np.std([it(0.1)(np.zeros((1, 1, 3)))[0, 0] for _ in range(500)], 0),
        [3.17, 3.22, 3.25],
        0.15,
    ),
    "MixUp": Record(lambda it: labels_follow_images(it(2, 1.0)), True),
    "LinearTransformation": Transform(
        (np.array([[1, 2], [3, 4]]), np.array([1, 0])), np.array([[[2, 1]]]), [[[4, 6]]]
    ),
    "SlicePatches": Record(lambda it: it(1, 2)(GREY[:1]), [[[0, 10, 20]], [[30, 40, 0]]]),
    "SliceMode": Record(lambda it: vision.SlicePatches(1, 2, it.DROP)(GREY[:1]), [[[0, 10]], [[20, 30]]]),
    "ResizeWithBBox": Record(lambda it: it((12, 4))(FIELD, BOX)[1], [[0.5, 2, 1, 6, 7]]),
    "RandomResizeWithBBox": Record(lambda it: it(12)(FIELD, BOX)[1], [[2, 2, 4, 6, 7]]),
    "RandomHorizontalFlipWithBBox": Record(lambda it: boxes_follow_pixels(it()), [1]),
    "RandomVerticalFlipWithBBox": Record(lambda it: it(1.0)(FIELD, BOX)[1], [[1, 2, 2, 3, 7]]),
    "RandomCropWithBBox": Record(lambda it: boxes_follow_pixels(it((9, 3), (1, 0, 2, 1), True)), [0, 1]),
    "RandomResizedCropWithBBox": Record(
        lambda it: boxes_follow_pixels(it(12, (1 / 3, 1 / 3), (1, 1), vision.Inter.NEAREST)), [0, 1]
    ),
    "BoundingBoxAugment": Record(lambda it: it(vision.Invert(), 1)(FIELD, BOX)[0].max(), 0),
    "encode_png": Record(lambda it: vision.Decode()(it(COLOURS)), COLOURS),
    "encode_jpeg": Record(lambda it: vision.Decode()(it(FLAT, 100)), FLAT),
    "write_png": Record(reread, COLOURS),
    "write_jpeg": Record(lambda it: (reread(it), Path("image").read_bytes()[6:10])[1], b"JFIF"),
    "write_file": Record(lambda it: reread(lambda name, _: it(name, encoded())), COLOURS),
    "Inter": Record(lambda it: vision.Resize((1, 2), it.NEAREST)(IMAGE).ravel(), [0, 2]),
    "Decode": Record(lambda it: it()(encoded()), COLOURS),
    "read_file": Record(lambda it: it(png())[1:4].tobytes(), b"PNG"),
    "read_image": Record(lambda it: it(png()), COLOURS),
    "ImageReadMode": Record(lambda it: vision.read_image(png(), it.GRAYSCALE), [[[124], [37]]]),
    "get_image_size": Record(lambda it: it(GREY), [4, 5]),
    "get_image_num_channels": Record(lambda it: [it(GREY), it(COLOURS)], [1, 3]),
    "ToPIL": Record(lambda it: it()(COLOURS).getpixel((1, 0)), (0, 40, 120)),
    "ToNumpy": Record(lambda it: it()(Image.fromarray(COLOURS)), COLOURS),
    "ToType": Transform((ms.int32,), np.array([1.7]), [1]),
    "Rescale": Transform((2, 1), IMAGE, IMAGE * 2 + 1),
    "Normalize": Transform(([1], [2]), IMAGE, (IMAGE - 1.0) / 2),
    "NormalizePad": Transform(([1], [2]), IMAGE, np.dstack([(IMAGE - 1.0) / 2, IMAGE * 0])),
    "HWC2CHW": Transform((), IMAGE, IMAGE.transpose(2, 0, 1)),
    "ToTensor": Transform((), IMAGE, IMAGE.transpose(2, 0, 1) / 255),
    "ConvertColor": Transform(
        (vision.ConvertMode.COLOR_BGR2RGBA,), COLOURS, [[[50, 100, 200, 255], [120, 40, 0, 255]]]
    ),
    "ConvertMode": Record(lambda it: vision.ConvertColor(it.COLOR_RGB2GRAY)(COLOURS), [[124, 37]]),
    # Sizes
    "Resize": Transform(((1, 4),), IMAGE, IMAGE[1:2]),
    "RandomResize": Record(lambda it: it(2)(np.full((4, 6), 7, np.uint8)), np.full((2, 3), 7)),
    "ResizedCrop": Transform((1, 1, 2, 2, 1), GREY, [[90]]),
    "RandomResizedCrop": Transform(((1, 1), (4, 4), (1, 1)), GREY[:2, :4], [[40]]),
    "RandomCropDecodeResize": Record(lambda it: it(1, (1, 1), (2, 2))(encoded()), [[[100, 70, 85]]]),
    "Crop": Transform(((1, 2), (1, 2)), GREY, [[70, 80]]),
    "CenterCrop": Transform(((7, 2),), GREY, np.pad(GREY[:, 1:3], [(2, 1), (0, 0)])),
    "RandomCrop": Record(lambda it: outcomes(it(1, (1, 0), fill_value=9), GREY[:1, :2]), [[0], [9], [10]]),
    "FiveCrop": Record(lambda it: np.ravel(it(1)(GREY)), [0, 40, 150, 190, 70]),
    "TenCrop": Record(lambda it: np.ravel(it(1)(GREY))[5:], [40, 0, 190, 150, 70]),
    "Pad": Transform(((1, 2), 5), GREY, np.pad(GREY, [(2, 2), (1, 1)], constant_values=5)),
    "Border": Record(
        lambda it: vision.Pad((2, 0), 0, it.REFLECT)(GREY[:1, :3]), [[20, 10, 0, 10, 20, 10, 0]]
    ),
    "PadToSize": Transform(((3, 5),), GREY[:2, :2], np.pad(GREY[:2, :2], [(0, 1), (1, 2)])),
    # Moves
    "HorizontalFlip": Transform((), IMAGE, IMAGE[:, ::-1]),
    "VerticalFlip": Transform((), IMAGE, IMAGE[::-1]),
    "RandomHorizontalFlip": Transform((1.0,), IMAGE, IMAGE[:, ::-1]),
    "RandomVerticalFlip": Record(lambda it: outcomes(it(), GREY[:2, :1]), [[0, 50], [50, 0]]),
    "Rotate": Transform((90, vision.Inter.NEAREST, True), GREY, np.rot90(GREY)),
    "RandomRotation": Transform(((180, 180),), IMAGE, IMAGE[::-1, ::-1]),
    "Affine": Transform((0, (0.2, 0.25), 1, 0), GREY, MOVED),
    "RandomAffine": Transform(((90, 90),), GREY[:, :4], np.rot90(GREY[:, :4], -1)),
    "Perspective": Transform((CORNERS, np.add(CORNERS, 1).tolist(), vision.Inter.NEAREST), GREY, MOVED),
    "RandomPerspective": Record(lambda it: it(0.5, 1.0)(np.ones((99, 99), "f"))[[0, 49], [0, 49]], [0, 1]),
    # Colours
    "AdjustBrightness": Transform((2,), COLOURS, [[[255, 200, 100], [0, 80, 240]]]),
    "AdjustContrast": Transform((0,), COLOURS, np.full((1, 2, 3), 81)),
    "AdjustSaturation": Transform((0.5,), COLOURS, [[[162, 112, 87], [19, 39, 79]]]),
    "AdjustHue": Transform((1 / 3,), COLOURS, np.roll(COLOURS, 1, -1)),
    "AdjustGamma": Transform((2,), COLOURS, np.round(COLOURS**2.0 / 255)),
    "AdjustSharpness": Transform((0,), SPOT, SPOT // 13 * 5),
    "RandomAdjustSharpness": Transform((2, 1.0), SPOT, SPOT // 13 * 21),
    "RandomSharpness": Transform(((0.5, 0.5),), SPOT, SPOT // 13 * 9),
    "RandomColor": Transform(((0, 0),), COLOURS, [[[124] * 3, [37] * 3]]),
    "RandomColorAdjust": Record(lambda it: outcomes(it(0.2), GREY[:1, 1:2]), [[8], [9], [10], [11], [12]]),
    "GaussianBlur": Transform(((3, 1), 1), SPOT, [[0, 0, 0], [71, 59, 71], [0, 0, 0]]),
    "Grayscale": Transform((), COLOURS, [[124, 37]]),
    "RandomGrayscale": Transform((1.0,), COLOURS, [[[124] * 3, [37] * 3]]),
    "RgbToHsv": Transform((True,), np.array([[[0, 0.25, 0.5]]]), [[[7 / 12, 1, 0.5]]]),
    "HsvToRgb": Transform((), np.reshape([0.25, 0.5, 1], (3, 1, 1)), np.reshape([0.75, 1, 0.5], (3, 1, 1))),
    "Invert": Transform((), GREY, 255 - GREY),
    "RandomInvert": Transform((1.0,), GREY, 255 - GREY),
    "Solarize": Transform(((10, 20),), GREY[:1], [[0, 245, 235, 30, 40]]),
    "RandomSolarize": Transform(((30, 30),), GREY[:1], [[0, 10, 20, 225, 215]]),
    "Posterize": Transform((2,), GREY, GREY // 64 * 64),
    "RandomPosterize": Record(
        lambda it: outcomes(it((1, 2)), np.full((1, 1), 255, np.uint8)), [[128], [192]]
    ),
    "AutoContrast": Transform((), GREY[:1, 1:4], [[0, 127, 255]]),
    "RandomAutoContrast": Transform((0, 0, 1.0), GREY[:1, :4], [[0, 0, 127, 255]]),
    "Equalize": Transform((), np.array([[3, 4, 9, 200]], np.uint8), [[0, 85, 170, 255]]),
    "RandomEqualize": Transform((1.0,), np.array([[3, 3, 9, 9]], np.uint8), [[0, 0, 255, 255]]),
    # Augmentations
    "CutOut": Record(lambda it: outcomes(it(2), np.ones((1, 3))), [[0, 0, 1], [0, 1, 1], [1, 0, 0]]),
    "RandomErasing": Record(
        lambda it: it(1.0, (0.25, 0.25), (1, 1), (1, 2, 3))(np.zeros((3, 4, 4))).sum((1, 2)), [4, 8, 12]
    ),
    "MixUpBatch": Record(lambda it: labels_follow_images(it()), True),
    "CutMixBatch": Record(lambda it: labels_follow_images(it(vision.ImageBatchFormat.NHWC)), True),
    "ImageBatchFormat": Record(
        lambda it: labels_follow_images(lambda x, y: vision.CutMixBatch(it.NCHW)(np.moveaxis(x, -1, 1), y)),
        True,
    ),
    "UniformAugment": Record(lambda it: outcomes(it([np.negative, np.square], 1), 3), [[-3], [3], [9]]),
    "RandomSelectSubpolicy": Record(
        lambda it: outcomes(it([[(np.negative, 1), (np.square, 0)], [(np.square, 1)]]), 3), [[-3], [9]]
    ),
    "RandAugment": Record(lambda it: changes_of(it()), (True, True)),
    "TrivialAugmentWide": Record(lambda it: changes_of(it()), (True, True)),
}

# Any column

TRANSFORMS = {
    "Compose": Transform(([transforms.TypeCast(ms.int32), np.negative],), np.array([1.5]), [-1]),
    "RandomApply": Record(lambda it: outcomes(it([np.square, np.negative]), 3), [[-9], [3]]),
    "RandomChoice": Record(lambda it: outcomes(it([np.square, np.negative]), 3), [[-3], [9]]),
    "RandomOrder": Record(lambda it: outcomes(it([np.square, np.negative]), 3), [[-9], [9]]),
    "TypeCast": Transform((ms.uint8,), IMAGE, IMAGE),
    "OneHot": Transform((3, 0.3), np.array([2, 0]), [[0.1, 0.1, 0.8], [0.8, 0.1, 0.1]]),
    "Duplicate": Record(lambda it: it()([1, 2]), [[1, 2], [1, 2]]),
    "Fill": Transform(("long",), np.array([["a", "b"]]), [["long", "long"]]),
    "PadEnd": Transform(([1, 6], 7), GREY, [[0, 10, 20, 30, 40, 7]]),
    "Concatenate": Transform((0, [1], [9]), np.array([4, 5]), [1, 4, 5, 9]),
    "Mask": Transform((transforms.Relational.GT, 1, ms.int32), np.array([1, 2]), [0, 1]),
    "Relational": Record(lambda it: [transforms.Mask(each, 1)(2).item() for each in it], [0, 1, 1, 1, 0, 0]),
    "Slice": Transform((1, [0, 2]), GREY, [[50, 70]]),
    "Unique": Record(lambda it: np.concatenate(it()([3, 1, 3])), [3, 1, 0, 1, 0, 2, 1]),
}

# Text

PIECES = text.Vocab.from_list(["a", "b", "##b", "[UNK]"])
ABC = np.array(["a", "b", "c"])

TEXT = {
    "Vocab": Record(lambda it: it.from_list(["b", "a"], ["?"]).vocab(), {"?": 0, "b": 1, "a": 2}),
    "Lookup": Transform((text.Vocab.from_list(["?", "be"]), "?"), np.array(["be", "not"]), [1, 0]),
    "ToNumber": Transform((ms.int32,), np.array(["1", " 2"]), [1, 2]),
    "to_str": Record(lambda it: it(np.array([b"\xc3\xa9"])), ["é"]),
    "to_bytes": Record(lambda it: it(np.array(["é"])), [b"\xc3\xa9"]),
    "CaseFold": Transform((), np.array("ÄßＡ"), "ässa"),
    "NormalizeUTF8": Transform((), np.array(["ﬁ"]), ["fi"]),
    "NormalizeForm": Record(lambda it: len(text.NormalizeUTF8(it.NFD)("é").item()), 2),
    "RegexReplace": Transform(("(a)b", "$1$1", False), np.array("abab"), "aaab"),
    "PythonTokenizer": Transform((str.split,), np.array("to be"), ["to", "be"]),
    "WhitespaceTokenizer": Record(lambda it: it(True)("é b  c")[1:], [[0, 3, 6], [2, 4, 7]]),
    "UnicodeCharTokenizer": Transform((), np.array("é b"), ["é", " ", "b"]),
    "RegexTokenizer": Transform((r"\s+|,", ","), np.array("a, b,c"), ["a", ",", "b", ",", "c"]),
    "WordpieceTokenizer": Transform((PIECES,), np.array(["ab", "c"]), ["a", "##b", "[UNK]"]),
    "BasicTokenizer": Transform((True,), np.array("[CLS] Hé,  北京 $5"), "[CLS] he , 北 京 $ 5".split()),
    "BertTokenizer": Record(lambda it: it(PIECES, lower_case=True)("AB, a"), ["a", "##b", "[UNK]", "a"]),
    "AddToken": Transform(("end", False), ABC, ["a", "b", "c", "end"]),
    "Truncate": Transform((2,), ABC, ["a", "b"]),
    "TruncateSequencePair": Record(
        lambda it: np.concatenate(it(5)([1, 2, 3, 4], [5, 6, 7, 8])), [1, 2, 3, 5, 6]
    ),
    "SlidingWindow": Transform((2,), ABC, [["a", "b"], ["b", "c"]]),
    "Ngram": Transform(([2, 1], ("_", 1), ("$", 2), "-"), ABC, "_-a a-b b-c c-$ a b c".split()),
}

CONFIG = {
    "set_seed": Record(seed_repeats_the_order, True),
    "get_seed": Record(lambda it: after_setting(config.set_seed, it, 12), 12),
    "set_num_parallel_workers": Record(lambda it: after_setting(it, config.get_num_parallel_workers, 3), 3),
    "get_num_parallel_workers": Record(lambda it: it(), 1),
    "set_prefetch_size": Record(lambda it: after_setting(it, config.get_prefetch_size, 3), 3),
    "get_prefetch_size": Record(lambda it: it(), 16),
}


def workers_when_debugging(set_debug_mode):
    set_debug_mode(True)
    try:
        data = numbers().map(lambda _: threading.get_ident(), num_parallel_workers=3)
    finally:
        set_debug_mode(False)
    return column(data) == [threading.get_ident()] * 3


CONFIG |= {
    "set_debug_mode": Record(workers_when_debugging, True),
    "get_debug_mode": Record(lambda it: it(), False),
}
TUNING = {
    "auto_num_workers": False, "enable_autotune": False, "enable_shared_mem": True, "enable_watchdog": True,
    "numa_enable": False, "callback_timeout": 60, "monitor_sampling_interval": 1000,
    "multiprocessing_timeout_interval": 300,
}  # fmt: skip
for name, default in TUNING.items():
    other, getter = not default if isinstance(default, bool) else 5, getattr(config, f"get_{name}")
    CONFIG[f"get_{name}"] = Record(lambda it: it(), default)
    CONFIG[f"set_{name}"] = Record(functools.partial(after_setting, getter=getter, value=other), other)

BY_MODULE = {dataset: DATASET, config: CONFIG, vision: VISION, transforms: TRANSFORMS, text: TEXT}
