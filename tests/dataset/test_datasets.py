"""The expected rows and pixels are those that MindSpore 2.10 gives."""

import gzip
import linecache
import struct

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor
from msnb.dataset import (
    DistributedSampler,
    GeneratorDataset,
    MnistDataset,
    NumpySlicesDataset,
    SequentialSampler,
    text,
    transforms,
    vision,
)


def rows(dataset):
    found = [[column.tolist() for column in row] for row in dataset]
    assert len(found) == dataset.get_dataset_size()
    return found


def abc():
    return NumpySlicesDataset(([1, 2, 3], [0.5, 1.5, 2.5], [7, 8, 9]), list("abc"), shuffle=False)


@pytest.mark.parametrize(
    ("make", "columns", "expected"),
    [
        (lambda d: d.batch(2), "abc", [[[1, 2], [0.5, 1.5], [7, 8]], [[3], [2.5], [9]]]),
        (lambda d: d.project("a").batch(2, drop_remainder=True), "a", [[[1, 2]]]),
        (lambda d: d.take(1).map(lambda b: b * 2, "b", "z"), "azc", [[1, 1, 7]]),
        (lambda d: d.take(1).map(lambda b: (b, -b), "b", ["y", "z"]), "yzac", [[0.5, -0.5, 1, 7]]),
        (lambda d: d.take(1).map(lambda a, c: a + c, ["a", "c"], "z"), "zb", [[8, 0.5]]),
        (
            lambda d: d.map([abs, lambda a: a * 2]).skip(1).repeat(2).take(3).project("a"),
            "a",
            [[4], [6], [4]],
        ),
        (lambda d: d.rename("a", "q").filter(lambda q: q > 2, "q"), "qbc", [[3, 2.5, 9]]),
        (lambda d: d.split([2, 1], randomize=False)[1], "abc", [[3, 2.5, 9]]),
        (lambda d: d.split(np.array([2, 1]), False)[1], "abc", [[3, 2.5, 9]]),
        (lambda d: (d.skip(2) + d).split([2, 2], False)[0], "abc", [[3, 2.5, 9], [1, 0.5, 7]]),
        (lambda d: d.project("a").zip(d.project("c").skip(2).repeat()), "ac", [[1, 9], [2, 9], [3, 9]]),
        (lambda d: d.project("a").repeat().batch(2).take(2), "a", [[[1, 2]], [[3, 1]]]),
        (
            lambda d: d.take(2).flat_map(lambda a, b, c: NumpySlicesDataset([a] * int(a), "n")),
            "n",
            [[1], [2], [2]],
        ),
        (
            lambda d: d.project(["a", "c"]).batch(
                2, per_batch_map=lambda c, info: [x * info.get_batch_num() for x in c], input_columns="c"
            ),
            "ac",
            [[[1, 2], [0, 0]], [[3], [9]]],
        ),
    ],
)
def test_pipelines(make, columns, expected):
    dataset = make(abc())
    assert (dataset.get_col_names(), rows(dataset)) == (list(columns), expected)


def test_shuffling_keeps_every_row_differs_by_epoch_and_follows_the_seed():
    ordered = NumpySlicesDataset(np.arange(50), shuffle=False)
    for dataset in (NumpySlicesDataset(np.arange(50)), ordered.shuffle(8)):
        ms.set_seed(1)
        first, second = rows(dataset), rows(dataset)
        ms.set_seed(1)
        assert rows(dataset) == first != second and sorted(first) == rows(ordered)


def test_iterators_give_tensors_or_arrays_for_a_number_of_epochs():
    iterator = abc().create_dict_iterator(num_epochs=2)
    assert isinstance(next(iterator)["b"], Tensor)
    assert [len(list(iterator)) for _ in range(3)] == [2, 3, 0]
    assert isinstance(next(abc().create_tuple_iterator(output_numpy=True))[0], np.ndarray)


class Squares:
    def __getitem__(self, index):
        return index, index**2

    def __len__(self):
        return 3


class Restarting:
    def __iter__(self):
        self.rest = iter([(0, 0), (1, 1), (2, 4)])
        return self

    def __next__(self):
        return next(self.rest)


@pytest.mark.parametrize(
    "source",
    [Squares(), Restarting(), lambda: ((n, n * n) for n in range(3)), ((n, n * n) for n in range(3))],
)
def test_any_source_lasts_for_many_epochs(source):
    dataset = GeneratorDataset(source, ["n", "square"], shuffle=False)
    assert rows(dataset) == rows(dataset) == [[0, 0], [1, 1], [2, 4]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: abc().map(abs, "z"), "no column `z`"),
        (lambda: abc().batch(0), "positive integer"),
        (lambda: abc().split([1, 1]), "do not split 3 rows"),
        (lambda: NumpySlicesDataset(([1], [1, 2])), "same number of rows"),
        (lambda: rows(GeneratorDataset(Squares(), "one")), "a row of 2 columns"),
        (lambda: rows(GeneratorDataset([[1], [1, 2]], "x").batch(2)), "cannot batch the column `x`"),
        (lambda: abc() + abc().project("a"), "cannot join"),
        (lambda: abc().zip(abc()), "two columns have one name"),
        (lambda: abc().repeat().split([1, 2]), "repeats for ever"),
        (lambda: NumpySlicesDataset([1], num_shards=2), "give both or neither"),
        (lambda: vision.Resize(2)(np.zeros(9, np.uint8)), "Put `Decode..` first"),
        (lambda: transforms.OneHot(3)(3), "label 3 is out of range"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_image_transforms():
    image = (np.arange(12).reshape(3, 4, 1) * 20).astype(np.uint8)
    pipeline = transforms.Compose([vision.Rescale(0.5, 1), vision.Normalize((1,), (2,)), vision.HWC2CHW()])
    assert pipeline(image)[0, 0].tolist() == [0, 5, 10, 15] and pipeline(image).dtype == np.float32
    np.testing.assert_allclose(vision.Resize((2, 6))(image)[0, :, 0], [20, 30, 43, 56, 70, 80], atol=1)
    assert vision.Resize((2, 6), vision.Inter.NEAREST)(image)[1, :, 0].tolist() == [
        80,
        80,
        100,
        120,
        120,
        140,
    ]
    assert vision.CenterCrop(2)(image)[..., 0].tolist() == [[20, 40], [100, 120]]
    assert vision.RandomHorizontalFlip(1)(image)[0, :, 0].tolist() == [60, 40, 20, 0]
    assert vision.RandomCrop((5, 6), padding=1)(image)[1:-1, 1:-1].tolist() == image.tolist()
    np.testing.assert_allclose(vision.ToTensor()(image), image.transpose(2, 0, 1) / 255, rtol=1e-6)


def test_text_is_split_and_numbered():
    words = GeneratorDataset(["Welcome to to Beijing"], "text").map(text.PythonTokenizer(str.split))
    assert rows(words.map(text.Lookup(text.Vocab.from_dataset(words)))) == [[[2, 0, 0, 1]]]


IMAGES = struct.pack(">4I", 0x803, 2, 2, 3) + bytes(range(12))
LABELS = struct.pack(">2I", 0x801, 2) + bytes([7, 3])


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        ("-idx{}-ubyte", bytes),
        ("-idx{}-ubyte.gz", gzip.compress),
        (".idx{}-ubyte", bytes),
        ("-idx{}-ubyte.gz", bytes),
    ],
    ids=["plain", "gzipped", "dotted", "unpacked-by-the-browser"],
)
def test_mnist_as_people_download_it(tmp_path, suffix, pack):
    (tmp_path / f"train-images{suffix.format(3)}").write_bytes(pack(IMAGES))
    (tmp_path / f"train-labels{suffix.format(1)}").write_bytes(pack(LABELS))
    _, (image, label) = MnistDataset(tmp_path, shuffle=False)
    assert (image.dtype, image.tolist()) == (ms.uint8, [[[6], [7], [8]], [[9], [10], [11]]])
    assert (label.dtype, label.item()) == (ms.uint32, 3)
    with pytest.raises(FileNotFoundError, match="t10k-images"):
        MnistDataset(tmp_path, "test")


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES[:-1], "promises 12 bytes of data, and it is cut short"),
        (IMAGES + b"x", "longer than that"),
        (IMAGES[:9], "header is cut short"),
        (b"", "not an IDX file"),
        (b"<!DOCTYPE html>", "not an IDX file.*DOCTYP"),
        (LABELS, "images have 3"),
        (gzip.compress(IMAGES, mtime=0)[:-12], "gzip data is damaged"),
        (struct.pack(">4I", 0x803, 2**31, 28, 28), "past the limit"),
        (struct.pack(">4I", 0x803, 1, 1, 1) + b"x", "has 1 images, but .* has 2 labels"),
    ],
)
def test_a_bad_idx_file_is_named_with_its_fault(tmp_path, images, message):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(images)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(LABELS)
    with pytest.raises(ValueError, match=message) as caught:
        MnistDataset(tmp_path)
    assert "train-images-idx3-ubyte" in str(caught.value)


def refilling():
    buffer = np.zeros(1)
    for number in range(3):
        buffer[0] = number
        yield buffer


@pytest.mark.parametrize("make", [lambda: refilling, refilling])
def test_a_source_may_refill_one_array(make):
    dataset = GeneratorDataset(make(), "n").batch(3)
    assert rows(dataset) == rows(dataset) == [[[[0], [1], [2]]]]


@pytest.mark.parametrize("source", [NumpySlicesDataset, GeneratorDataset])
def test_a_map_in_place_does_not_reach_the_source(source):
    array = np.ones((1, 1))
    dataset = source(array, "x").map(lambda x: np.multiply(x, 2, out=x))
    assert rows(dataset) == rows(dataset) == [[[2]]] and array.item() == 1


def numbers(**options):
    return NumpySlicesDataset(np.arange(40), **options)


@pytest.mark.parametrize("randomize", [True, False])
@pytest.mark.parametrize(
    ("make", "is_shuffled"),
    [
        (numbers, True),
        (lambda: numbers(shuffle=False), False),
        (lambda: numbers(shuffle=False).shuffle(8).skip(4).take(32), True),
        (lambda: numbers().filter(lambda n: n % 4).rename("column_0", "n").project("n"), True),
        (lambda: numbers().batch(2), True),
        (lambda: numbers().split([30, 10])[0], True),
        (lambda: numbers(sampler=range(5, 35)), False),
        (lambda: GeneratorDataset(list(range(40)), "n"), True),
        (lambda: GeneratorDataset(lambda: range(40), "n"), False),
        (lambda: GeneratorDataset(lambda: np.random.permutation(40), "n"), False),
    ],
)
def test_a_split_keeps_its_samples_and_draws_the_rest_again(make, is_shuffled, randomize):
    ms.set_seed(0)
    whole = make().map(lambda n: n + np.random.rand() / 2)
    samples = []
    for part in whole.split([0.5, 0.5], randomize):
        first, second = (np.ravel(rows(part)) for _ in range(2))
        assert not set(first) & set(second)
        first, second = first.astype(int).tolist(), second.astype(int).tolist()
        assert sorted(first) == sorted(second) and (first != second) == (is_shuffled or randomize)
        samples += first
    assert len(set(samples)) == np.size(rows(whole))


def shuffling_and_augmenting():
    return ((n, n + np.random.rand()) for n in np.random.permutation(24))


@pytest.mark.parametrize(
    "make",
    [
        lambda: GeneratorDataset(shuffling_and_augmenting, ["n", "noisy"]).project("n"),
        lambda: NumpySlicesDataset(np.arange(24)).batch(lambda _: 3),
        lambda: NumpySlicesDataset(np.arange(24)[:, None]).bucket_batch_by_length("column_0", [9], [3, 3]),
    ],
    ids=["source", "batch", "buckets"],
)
@pytest.mark.filterwarnings("ignore:this source shuffles")
def test_no_sample_moves_between_parts_that_are_found_by_reading(make):
    ms.set_seed(0)
    part, _ = make().split([0.5, 0.5])
    epochs = [sorted(n for [some] in part for n in some.asnumpy().ravel().tolist()) for _ in range(3)]
    assert len(epochs[0]) == 12 and epochs[0] == epochs[1] == epochs[2]


def test_a_generator_that_augments_goes_on_after_a_split():
    part, _ = GeneratorDataset(lambda: np.arange(4) + np.random.rand(4) / 2, "n").split([2, 2], False)
    with pytest.warns(UserWarning, match="only by their positions") as caught:  # no column shows the order
        assert rows(part) != rows(part) and np.floor(rows(part)).tolist() == [[0], [1]]
    assert ".split(" in linecache.getline(caught[0].filename, caught[0].lineno)


def test_a_split_says_when_it_cannot_draw_the_changes_of_a_source_again():
    ms.set_seed(0)
    part, _ = GeneratorDataset(shuffling_and_augmenting, ["n", "noisy"]).split([12, 12], False)
    with pytest.warns(UserWarning, match="not drawn anew"):
        assert rows(part) == rows(part)


@pytest.mark.parametrize(
    ("labels", "shape"), [(1, (3,)), ([1], (3,)), ([[1]], (3,)), ([[1], [2]], (2, 3)), ([[1, 2]], (2, 3))]
)
def test_one_hot_drops_axes_of_size_one(labels, shape):
    assert transforms.OneHot(3)(labels).shape == shape


def test_a_pair_of_paddings_and_an_image_with_no_channels():
    image = np.ones((4, 5), np.uint8)
    assert vision.RandomCrop((8, 7), (1, 2))(image).tolist() == np.pad(image, [(2, 2), (1, 1)]).tolist()
    assert vision.Normalize([1], [2], is_hwc=False)(image).shape == (4, 5)


def ragged():
    return GeneratorDataset([[1], [2, 3, 4], [5, 6], [7]], "ids", shuffle=False)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda d: d.padded_batch(2, pad_info={}), [[[1, 0, 0], [2, 3, 4]], [[5, 6], [7, 0]]]),
        (lambda d: d.padded_batch(3, True, pad_info={"ids": ([2], 9)}), [[[1, 9], [2, 3], [5, 6]]]),
        (lambda d: d.bucket_batch_by_length("ids", [2], [2, 2]), [[[2, 3, 4], [5, 6, 0]], [[1], [7]]]),
        (
            lambda d: d.bucket_batch_by_length("ids", [3, 5], [3, 3, 3], None, None, True),
            [[[1, 0], [5, 6], [7, 0]], [[2, 3, 4, 0]]],
        ),
    ],
)
def test_padded_batches(make, expected):
    assert [batch for [batch] in rows(make(ragged()))] == expected


def test_shards_shuffle_alike_and_anew_in_each_epoch():
    shards = [numbers(num_shards=2, shard_id=shard) for shard in (0, 1)]
    next(iter(shards[0]))  # a look at one shard must not put it out of step
    first, second = ([ms.set_seed(own) or rows(shards[own]) for own in (0, 1)] for _ in range(2))
    assert (
        sorted(sum(first, [])) == sorted(sum(second, [])) == rows(numbers(shuffle=False)) and first != second
    )


def test_samplers_can_be_chained_and_replaced():
    data = numbers(sampler=SequentialSampler(35))
    data.add_sampler(DistributedSampler(2, 1, False, offset=1))
    assert rows(data) == [[35], [37], [39]]
    data.use_sampler(n for n in (3, 1))
    assert rows(data) == rows(data) == [[3], [1]]


def test_a_batch_sampler_and_a_column_of_dicts():
    data = GeneratorDataset(
        Squares(), ["n", "square"], batch_sampler=[[0, 2], [1]], collate_fn=lambda a, b: (b, a)
    )
    assert rows(data) == [[[0, 4], [0, 2]], [[1], [1]]]
    [[batch]] = GeneratorDataset([{"n": 1}, {"n": 2}], "d", shuffle=False).batch(2)
    assert batch["n"].tolist() == [1, 2]


def test_a_generator_that_failed_does_not_look_finished():
    data = GeneratorDataset((1 // n for n in (1, 0, 1)), "n")
    with pytest.raises(ZeroDivisionError):
        list(data)
    with pytest.raises(RuntimeError, match="failed in an earlier epoch"):
        list(data)


def test_num_samples_in_the_place_of_column_types_says_what_to_do():
    with pytest.raises(TypeError, match="Give `num_samples` .* by name"):
        GeneratorDataset([1, 2], "n", 1)


@pytest.mark.parametrize(
    ("how", "expected"),
    [("LINEAR", [35, 115]), ("AREA", [40, 110]), ("NEAREST", [0, 90]), ("CUBIC", [33, 117])],
)
def test_an_array_shrinks_as_in_opencv(how, expected):
    line = np.array([[0, 20, 50, 90, 90, 140, 90, 120]], np.uint8)
    assert vision.Resize((1, 2), vision.Inter[how])(line).tolist() == [expected]


def test_the_older_transforms_for_pillow_put_channels_first():
    from msnb.dataset.vision import py_transforms as old

    steps = transforms.Compose(
        [old.ToPIL(), old.Resize(2), old.ToTensor(), old.Normalize([1, 0, 0], [1, 1, 2])]
    )
    assert steps(np.full((4, 6, 3), 255, np.uint8))[:, 1, 2].tolist() == [0, 1, 0.5]


def test_joined_data_sets_can_be_sharded():
    data = NumpySlicesDataset([[1], [2, 2], [3]], "n", shuffle=False) + GeneratorDataset(
        [4, 5, 6], "n", shuffle=False
    )
    data.use_sampler(DistributedSampler(2, 1, False))
    assert rows(data) == [[[2, 2]], [4], [6]]
    with pytest.raises(ValueError, match="would overlap"):
        (numbers() + numbers()).use_sampler(DistributedSampler(2, 1))
