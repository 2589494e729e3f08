"""No file serves on both sides, and held-out files are trained on only when they are named."""

import gzip
import os

import pytest

from hingejax.formats import FormatError, read_corpus, read_splits, read_svmlight
from hingejax.formats.splits import choose, separate


def write(folder, *names):
    """Each file holds one word, which is its own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{name}\tX\n")


def words(corpus):
    return [word for sentence in corpus.sentences for word in sentence.words]


def names(chosen):
    return [os.path.basename(file.path) for file in chosen.files]


@pytest.fixture
def treebank(tmp_path):
    write(tmp_path, "xx-ud-train.tsv", "xx-ud-dev.tsv", "xx-ud-test.tsv")
    return tmp_path


@pytest.mark.parametrize(
    "held_out",
    ["a-dev.tsv", "Test.tsv", "valid/1.tsv", "b/testset2.tsv", "myTestData.tsv", "eng.testa.tsv"],
)
@pytest.mark.parametrize("pattern", ["", "**/*.tsv", "*"])
def test_a_folder_or_glob_leaves_its_held_out_files_out_of_training(tmp_path, held_out, pattern):
    write(tmp_path, "latest.tsv", "devices.tsv", held_out)
    with pytest.warns(UserWarning, match=f"left out .*{held_out}"):
        assert words(read_corpus(tmp_path / pattern)) == ["devices.tsv", "latest.tsv"]
    assert len(words(read_corpus(tmp_path / pattern, split="all"))) == 3


def test_a_held_out_file_is_read_when_it_is_named(treebank):
    for paths in "xx-ud-dev.tsv", "*-dev.tsv":
        assert words(read_corpus(treebank / paths)) == ["xx-ud-dev.tsv"]
    assert len(words(read_corpus(f"{treebank}/*train*,{treebank}/*dev*"))) == 2
    write(treebank, "pud/xx-test.tsv", "test/1.tsv")
    assert words(read_corpus(treebank / "test")) == ["test/1.tsv"]
    with pytest.raises(FormatError, match="has no train file"):
        read_corpus(treebank / "pud")


def test_one_folder_gives_all_three_splits(treebank):
    splits = read_splits(treebank, treebank, treebank)
    assert list(map(words, splits)) == [[f"xx-ud-{s}.tsv"] for s in ("train", "dev", "test")]
    (treebank / "xx-ud-test.tsv").unlink()
    assert names(choose(treebank, "test")) == ["xx-ud-dev.tsv"]


def test_svmlight_folders_are_split_too(tmp_path):
    (tmp_path / "a1a").write_text("1 1:1\n")
    (tmp_path / "a1a.t").write_text("2 1:1\n")
    with pytest.warns(UserWarning, match="left out"):
        assert read_svmlight(tmp_path, format="svmlight").labels == ["1"]
    assert read_svmlight(tmp_path / "a1a*", split="test").labels == ["2"]


TWINS = {
    "symbolic link": lambda old, new: new.symlink_to(old),
    "hard link": lambda old, new: new.hardlink_to(old),
    "copy": lambda old, new: new.write_bytes(old.read_bytes()),
    "saved again": lambda old, new: new.write_text(
        f"{old.read_text()}\n", "utf-8-sig", None, "\r\n"
    ),
    "compressed": lambda old, new: new.write_bytes(gzip.compress(old.read_bytes())),
}


@pytest.mark.parametrize("twin", TWINS)
def test_a_link_or_copy_counts_as_the_file(treebank, twin):
    train, dev, other = (treebank / name for name in ("xx-ud-train.tsv", "xx-ud-dev.tsv", "b.tsv"))
    TWINS[twin](dev, other)
    for splits in (other, dev), (other, None, dev), (train, dev, other), (f"{train},{other}", dev):
        with pytest.raises(FormatError, match="the same as"):
            separate(*splits)
    with pytest.warns(UserWarning, match="left out"):
        assert names(choose(treebank, "train")) == [train.name]


def test_a_folder_gives_way_to_a_file_that_is_named_as_held_out(tmp_path):
    write(tmp_path, "1.tsv", "2.tsv", "3.tsv")
    chosen = separate(tmp_path, tmp_path / "2.tsv", tmp_path / "3.tsv")
    assert list(map(names, chosen)) == [["1.tsv"], ["2.tsv"], ["3.tsv"]]
    for paths in tmp_path, tmp_path / "1.tsv", "-":
        with pytest.raises(FormatError, match="is train data, but also dev data"):
            separate(paths, paths)


def test_files_that_only_begin_alike_are_different(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.tsv").write_text("same\tX\n" * 1000 + f"{name}\tX\n")
    assert names(separate(tmp_path / "a.tsv", tmp_path / "b.tsv")[0]) == ["a.tsv"]
