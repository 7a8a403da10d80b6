"""Files as people have them load like clean ones, or get a message with the file and the cause."""

import numpy as np
import pytest
from PIL import Image

from msnb import dataset as ds
from msnb.dataset import text, vision


def rows(dataset):
    found = [[column.tolist() for column in row] for row in dataset]
    assert len(found) == len(dataset)
    return found


def table(tmp_path, contents, **options):
    (tmp_path / "a.csv").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return ds.CSVDataset(tmp_path / "a.csv", **{"column_defaults": [0, 0.0, ""], "shuffle": False, **options})


CLEAN = 'n,x,name\n1,0.5,"Zoë, Z"\n2,1.5,b\n'


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        'n, x, name\n1, 0.5, "Zoë, Z"\n2.0, 15e-1, b\n',
        CLEAN.replace("2,", "n,x,name\n2,"),
        "sep=,\n" + CLEAN,
    ],
    ids=["clean", "windows", "old-mac", "empty-rows", "empty-columns", "typed", "joined", "for-excel"],
)
def test_a_csv_as_it_was_saved(tmp_path, contents):
    data = table(tmp_path, contents)
    assert (data.get_col_names(), rows(data)) == (["n", "x", "name"], [[1, 0.5, "Zoë, Z"], [2, 1.5, "b"]])
    assert data.output_types()[:2] == [np.int32, np.float32]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("n;x;name\n1;2;b", "line 1: .*field_delim=';'"),
        ("Report,,\n" + CLEAN, "line 2: .*title above"),
        (CLEAN[:-3], "line 3: it has 2 fields.*cut short"),
        (CLEAN[:18], "line 2: a quote is not closed"),
        (CLEAN.encode()[:19], "line 2 is not UTF-8"),
        (CLEAN.encode("cp1252"), "line 2 is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "\0\0\0", "zero bytes"),
        (CLEAN.replace("0.5", '"0,5"'), "line 2: `x` is '0,5'"),
        (CLEAN.replace("2,", "2.5,"), "line 3: `n` is '2.5'"),
        (CLEAN.replace("2,", "3000000000,"), "int32"),
        (CLEAN.replace("1.5", "1e39"), "float32"),
        ("n,n,x\n1,2,3", "two columns are called 'n'"),
        ("n,x,name\n", "no rows"),
        ("", "empty"),
    ],
)
def test_a_bad_csv_is_named_with_its_fault(tmp_path, contents, message):
    with pytest.raises(ValueError, match=f"a.csv.*{message}"):
        table(tmp_path, contents)


def test_an_empty_number_gets_its_default_and_a_warning(tmp_path):
    with pytest.warns(match="a.csv has no `x` in 1 rows, first at line 3"):
        assert rows(table(tmp_path, CLEAN.replace("1.5", ""), column_defaults=[0, -1.0, ""]))[1] == [
            2,
            -1,
            "b",
        ]


@pytest.mark.parametrize("lines", [["word", "a", "word"], ["0,1", "0,1", "1,1"]])
def test_a_row_that_may_equal_the_header_is_kept(tmp_path, lines):
    data = table(tmp_path, "\n".join(lines), column_defaults=None)
    assert rows(data) == [line.split(",") for line in lines[1:]]


def test_several_files_are_matched_by_their_headers(tmp_path):
    (tmp_path / "2.csv").write_text("b,a\n4,3")
    (tmp_path / "1.csv").write_text("a,b\n1,2")
    assert rows(ds.CSVDataset(tmp_path / "*.csv", shuffle=False)) == [["1", "2"], ["3", "4"]]


def test_lines_of_text_and_their_shards(tmp_path):
    (path := tmp_path / "a[1].txt").write_bytes("\ufeff0\r\n\r\n1\r\n2\r\n3\r\n4".encode())
    shards = [rows(ds.TextFileDataset(path, None, None, False, 2, shard)) for shard in (0, 1)]
    assert shards == [[["0"], ["1"], ["2"]], [["3"], ["4"], ["0"]]]
    assert sorted(line.asnumpy().item() for [line] in ds.TextFileDataset([path])) == list("01234")


def test_a_vocabulary_keeps_the_numbers_of_its_lines(tmp_path):
    (path := tmp_path / "words").write_bytes("\ufeffto ,9\r\nbe,3\r\n  \r\n".encode())
    assert text.Vocab.from_file(path, ",", None, ["?"], False).vocab() == {"to": 0, "be": 1, "?": 2}
    path.write_text("to\n\nbe")
    with pytest.raises(ValueError, match="words: line 2 has no word"):
        text.Vocab.from_file(path)


def save(path, image, kind=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, kind)
    return path


GREY = Image.new("L", (8, 6), 128)


def test_a_folder_of_images_as_people_have_it(tmp_path, recwarn):
    save(tmp_path / "cat/1.JPG", GREY)
    save(tmp_path / "cat/2.png", GREY.convert("RGBA"))
    save(tmp_path / "cat/3.jpg", GREY.convert("P"), "PNG")
    save(tmp_path / "dog/4.jpeg", GREY.convert("CMYK"))
    save(tmp_path / "dog/5.png", Image.fromarray(np.full((6, 8), 128 * 257, np.uint16)))
    save(tmp_path / "dog/download", GREY, "PNG")
    for litter in (
        ".DS_Store",
        "README",
        "cat/._1.JPG",
        "cat/Thumbs.db",
        "__MACOSX/x.jpg",
        ".ipynb_checkpoints/x.jpg",
    ):
        (tmp_path / litter).parent.mkdir(exist_ok=True)
        (tmp_path / litter).write_bytes(b"litter")
    data = ds.ImageFolderDataset(tmp_path, shuffle=False, decode=True)
    assert rows(data) == [[np.full((6, 8, 3), 128).tolist(), label] for label in (0, 0, 0, 1, 1, 1)]
    assert (data.batch(2).num_classes(), data.get_class_indexing()) == (2, {"cat": 0, "dog": 1})
    chosen = ds.ImageFolderDataset(tmp_path, extensions=[".jpg"], class_indexing={"cat": 7})
    assert [label for _, label in rows(chosen)] == [7, 7] and not recwarn


def test_what_is_left_out_of_a_folder_is_named(tmp_path):
    save(tmp_path / "train/cat/1.png", GREY)
    with pytest.raises(ValueError, match="cat is a folder inside a class's folder"):
        ds.ImageFolderDataset(tmp_path)
    (tmp_path / "train/cat/2.heic").write_bytes(b"unknown")
    with pytest.warns(match="2.heic is not an image"):
        ds.ImageFolderDataset(tmp_path / "train")


@pytest.mark.parametrize(("name", "share"), [("a.jpg", 0.9), ("a.png", 0.5), ("a.bmp", 0.5), ("a.jpg", 0)])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_truncated_image_is_named(tmp_path, name, share, workers):
    noise = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)
    path = save(tmp_path / "cat" / name, Image.fromarray(noise))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match=f"cannot decode .*{name}"):
        list(
            ds.ImageFolderDataset(tmp_path).map(
                vision.Decode(), None, None, workers, python_multiprocessing=True
            )
        )


@pytest.mark.parametrize(
    ("contents", "message"),
    [(bytes(3073 * 2 - 1), "cut short"), (b"", "cut short"), (b"x" * 3073, "label 120")],
    ids=list("abc"),
)
def test_a_bad_cifar_file_is_named(tmp_path, contents, message):
    (tmp_path / "data_batch_1.bin").write_bytes(contents)
    with pytest.raises(ValueError, match=f"data_batch_1.bin.*{message}"):
        ds.Cifar10Dataset(tmp_path)


def test_an_incomplete_cifar_is_not_silent(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/data_batch_1.bin").write_bytes(bytes(3073))
    with pytest.warns(match="has 1 images and not 10,000; data_batch_2.bin is missing"):
        ds.Cifar10Dataset(tmp_path / "in")
    with pytest.raises(FileNotFoundError, match="Did you mean .*in"):
        ds.Cifar10Dataset(tmp_path)
