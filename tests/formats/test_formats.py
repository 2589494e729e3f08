"""Each reader gives a file as people save it the reading of its clean twin, or a clear error."""

import bz2
import gzip
import io
import lzma
import pickle
import random
import sys

import pytest

from hingejax.formats import (
    FormatError,
    Sentence,
    conllu,
    demo_corpus,
    finding,
    plain,
    read_corpus,
    read_svmlight,
    slashed,
    source,
    trees,
)


def word_line(number, word, xpos, upos="X"):
    return f"{number}\t{word}\t_\t{upos}\t{xpos}\t_\t0\tdep\t_\t_\n"


EXPECTED = [
    Sentence(["#", "1/2", "won", "."], ["#", "CD", "VBD", "."]),
    Sentence(["Café", "_"], ["NN", "SYM"]),
]
CLEAN = {
    "a.conllu": "".join(
        "# text\n" + "".join(word_line(i, *t) for i, t in enumerate(zip(*s, strict=True), 1)) + "\n"
        for s in EXPECTED
    ),
    "a.mrg": "( (S (NP (# #) (CD 1/2))\n (VP (VBD won)) (. .)) )\n( (NP (NN Café) (SYM _)) )\n",
    "a.tsv": "#\t#\n1/2\tCD\nwon\tVBD\n.\t.\n\nCafé\tNN\n_\tSYM\n",
    "a.conll": "# x #\n1/2 x CD\nwon x VBD\n. x .\n\nCafé x NN\n_ x SYM\n",
    "b.pos": "#_# 1/2_CD won_VBD ._.\nCafé_NN __SYM\n",
    "a.pos": "#/# 1\\/2/CD won/VBD ./.\nCafé/NN _/SYM\n",
}
HABITS = {
    "clean": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "no final newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n\n" + text.replace("\n\n", "\n\n \n\n") + "\n\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \t \n").encode(),
    "gzip": lambda text: gzip.compress(text.encode(), mtime=0),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return save


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize("name", CLEAN)
def test_corpora_read_as_their_clean_twins(saved, name, habit):
    assert read_corpus(saved(name, HABITS[habit](CLEAN[name]))).sentences == EXPECTED


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("A.MRG", "*x* (C) 1995 *x*\n\n" + CLEAN["a.mrg"].replace("\n", "\n\n")),
        ("a.tree", "(S (# #) (CD 1/2) (-NONE- *T*) (VBD won) (. .)) (NP (NN\nCafé) (SYM _ ))"),
        ("a.mrg", "(())\n" + CLEAN["a.mrg"].replace("\n(", "\n( )\n(ROOT ())\n(")),
        ("a.mrg", "*x* (C) *x*\n" + CLEAN["a.mrg"].replace("\n(", "*x*\n*x* 1) (C) *x*\n(")),
        ("a.iob", "-DOCSTART- -X- O\n\n" + CLEAN["a.conll"].replace("\n\n", "\n-DOCSTART-\n")),
        ("a.conll", CLEAN["a.conll"].replace(" x ", "\tx   ")),
        ("a.pos", CLEAN["a.pos"].replace(" ", "\u00a0", 1).replace(" ", "\u3000", 1)),
        ("a.ptb", "((S (-NONE- *)))\n" + CLEAN["a.mrg"]),
        ("a.pos", "====\n[ #/# 1/2/CD ] won/VBD|VBN ./.\n\n====\n[ Café/NN _/SYM ]\n"),
        ("a.pos", "====\n[ #/# ]\n\n[ 1\\/2/CD ]\nwon/VBD ./.\n\n[ Café/NN ]\n_/SYM\n====\n"),
    ],
)
def test_other_layouts(saved, name, text):
    assert read_corpus(saved(name, text)).sentences == EXPECTED


def test_spaces_and_line_separators_inside_words(saved):
    words = ["Hà Nội", "a\u2028b", "c\x85d"]
    text = "".join(word_line(i, word, "N") for i, word in enumerate(words, 1))
    assert read_corpus(saved("a.conllu", text)).sentences[0].words == words
    tree = "(NP (NN a\u200ab) (NN c\u00a0))"
    assert read_corpus(saved("a.tree", tree)).sentences[0].words == ["a\u200ab", "c"]


def test_conllu_skips_ranges_and_empty_nodes_and_keeps_unlabelled_words(saved):
    ids = [("1-2", "du", "_"), (1, "de", "P"), (2, "le", "_"), ("2.1", "x", "V"), (3, "pain", "N")]
    with pytest.warns(UserWarning, match="1 of 3 words have no tag in the xpos column"):
        corpus = read_corpus(saved("a.conllu", "".join(word_line(*word) for word in ids)))
    assert corpus.sentences == [Sentence(["de", "le", "pain"], ["P", None, "N"])]


def test_the_tag_column_is_xpos_where_there_is_one(saved):
    both = saved("both.conllu", word_line(1, "a", "DT", "DET"))
    universal = saved("upos.conllu", word_line(1, "a", "_", "DET"))
    assert read_corpus(both) == ([(["a"], ["DT"])], "xpos")
    assert read_corpus(universal) == read_corpus(both, tag_column="upos")
    with pytest.raises(FormatError, match=r"upos\.conllu: has no tags in its xpos column"):
        read_corpus(f"{both},{universal}")


@pytest.mark.filterwarnings("error")
def test_an_almost_empty_xpos_column_is_passed_over(saved):
    text = word_line(1, "a", "DT", "DET") + "\n" + (word_line(1, "b", "_", "NOUN") + "\n") * 30
    corpus = read_corpus(saved("a.conllu", text))
    assert corpus.tag_column == "upos" and all(tags[0] for _, tags in corpus.sentences)
    with pytest.warns(UserWarning, match="30 of 31 words have no tag"):
        read_corpus(saved("a.conllu", text), tag_column="xpos")


def test_columns_are_chosen_by_number(saved):
    path = saved("a.conll", "EU NNP I-NP I-ORG\nrejects VBZ I-VP O\n")
    assert read_corpus(path) == ([(["EU", "rejects"], ["I-ORG", "O"])], None)
    (sentence,), column = read_corpus(path, tag_column=3, input_columns=[2])
    assert (sentence, column) == ((["EU", "rejects"], ["I-NP", "I-VP"]), 3)
    assert pickle.loads(pickle.dumps(sentence)).columns == {2: ["NNP", "VBZ"]}
    treebank = saved("a.conllu", word_line(1, "a", "DT", "DET"))
    assert read_corpus(treebank, input_columns=[4]).sentences[0].columns == {4: ["DET"]}
    for file, options, message in [
        (path, {"tag_column": 5}, "has no column 5, only 4"),
        (path, {"tag_column": 1}, "a number from 2"),
        (path, {"input_columns": [4]}, "column 4 holds the tags"),
        (treebank, {"input_columns": [5]}, "column 5 holds the tags"),
        (treebank, {"input_columns": [11]}, "has no column 11"),
        (saved("a.tsv", "a\tX"), {"input_columns": [2]}, "has no input column 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_corpus(file, **options)


@pytest.mark.parametrize("habit", [h for h in HABITS if h not in ("gzip", "bzip2", "xz")])
def test_retagging_changes_only_the_tag_column(habit):
    text = HABITS[habit](word_line("1-2", "ab", "_") + word_line(1, "a", "OLD") + "\n").decode()
    retagged = conllu.retag(source.Source("a", text), "xpos", lambda _: ["NEW"])
    assert retagged == text.replace("OLD", "NEW")


def test_slashed_text_reads_back_as_written(saved):
    rng = random.Random(0)
    parts = [*"a/\\|_[] \t\u00a0\u200a\u2028\ufeff", "NN", "JJ|NN", "*x*", "===", "u{20}"]

    def texts():
        return ["".join(rng.choices(parts, k=rng.randint(1, 4))) for _ in range(3)]

    sentences = [Sentence(texts(), texts()) for _ in range(3000)]
    sentences = [sentence for sentence in sentences if "_" not in sentence.tags]
    written = "".join(map(slashed.write, sentences))
    assert read_corpus(saved("a.pos", written)).sentences == sentences


def test_bars_and_no_break_spaces_need_no_escape(saved):
    sentence = Sentence(["10\u00a0000", "år"], ["RG", "NN|UTR|SIN"])
    assert slashed.write(sentence) == "10\u00a0000/RG år/NN|UTR|SIN\n"
    assert read_corpus(saved("a.pos", slashed.write(sentence))).sentences == [sentence]
    assert next(plain.read(source.Source("a", "10\u00a0000\u3000år\u00a0"))).words == sentence.words


ROWS = "1 0:2 7:0.5\n-1\n1 3:-1 7:1\n"


@pytest.mark.parametrize(
    "content",
    [habit(ROWS) for habit in HABITS.values()]
    + ["# made up\n+1 qid:-4 7:.5 0:2e0 # why: 9:9\n-1.0\n1.0\t07:1  3:-1\n"],
)
def test_svmlight_reads_as_its_clean_twin(saved, content):
    rows = read_svmlight(saved("rows", content))
    assert rows.X.toarray().tolist() == [[2, 0, 0.5], [0, 0, 0], [0, -1, 1]]
    assert (rows.labels, rows.feature_names) == (["1", "-1", "1"], ["0", "3", "7"])


@pytest.mark.parametrize("name", ["a.txt", "a.t", "a.scale.bz2", "a.svm.xz", "a.binary.XZ"])
def test_svmlight_under_the_names_that_data_sets_have(saved, name):
    assert read_svmlight(saved(name, bz2.compress(ROWS.encode()))).labels == ["1", "-1", "1"]


def test_an_index_names_one_feature_in_every_file_however_large(saved):
    train = read_svmlight(saved("a.svm", f"1 5:1 {2**63 - 1}:2\n0 2:3\n"))
    test = read_svmlight(saved("b.svm", f"1 1:9 5:4 {2**63 - 1}:6\n"))
    assert train.X.shape == (2, 3)
    assert test.features(train.feature_names).toarray().tolist() == [[0, 4, 6]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conllu", "# c\n1 a _ X X _ 0 dep _ _\n", "line 2: expected 10 tab-separated columns"),
        ("a.conllu", word_line(1, "a", "X") * 2, "line 2: expected word ID 2, found '1'"),
        ("a.conllu", word_line(1, "", "X"), "line 1: the word or a tag is empty"),
        ("a.mrg", "(S (A a))\n(S (A a)\n(S (A a))", "line 2: .* lacks a closing bracket"),
        ("a.mrg", "( (S (A a) )\n( (S (A a)) ) )", "line 1: .* lacks a closing bracket"),
        ("a.mrg", "head\n(S (A a)))", "line 2: a closing bracket matches no"),
        ("a.mrg", "(S\n(NP the dog))", "line 2: expected a .TAG word. leaf, found 'the'"),
        ("a.mrg", "(S (A a) (B))", "line 1: expected a .TAG word. leaf"),
        ("a.mrg", "S (A a))\n(S (A a))", "line 1: expected a tree"),
        ("a.mrg", "(S " * (trees.MAX_DEPTH + 1), "line 1: .* deeper than the limit"),
        ("a.tsv", "a\tX\nb X\n", "line 2: expected word<TAB>tag, found 1"),
        ("a.tsv", "word\ttag\na\tX\n", "line 1: .* column names"),
        ("a.tsv", 'a\tX\n""""\tQ\n', "line 2: a spreadsheet has quoted"),
        ("a.tsv", '"a"\t"X"\n', "line 1: a spreadsheet has quoted"),
        ("a.pos", "a/X\n1\\/2\n", "line 2: expected word/TAG"),
        ("a.tsv", "a\tX\ncafé\tN\n".encode("latin-1"), "line 2: not UTF-8"),
        ("a.tsv", "a\tX\n".encode("utf-16-le"), "line 1: not UTF-8"),
        ("a.tsv.gz", gzip.compress(b"a\tX\n", mtime=0)[:-6], "damaged gzip"),
        ("a.tsv.bz2", bz2.compress(b"a\tX\n")[:-6], "damaged bzip2"),
        ("a.tsv.xz", lzma.compress(b"a\tX\n")[:-16] + bytes(16), "damaged xz"),
        ("a.conll", "a X Y\n\nb X\n", "line 3: expected 3 column.s. as above, found 2"),
        ("a.conll", "a\nb\n", "line 1: has no column 2"),
        ("a.conll", "word pos ner\na X O\n", "line 1: .* column names"),
        ("a.conll", "# c\n" + word_line(1, "a", "X"), "line 1: .* --format=conllu"),
        ("a.pos", "a_X b_Y\nc\n", "line 2: expected word_TAG"),
        ("a.mrg", "(S (A a)\n*x* header *x*\n)", "line 2: expected a .TAG word. leaf"),
        ("a.tsv", "\n", "no sentences"),
        ("a.txt", "no tags here\n", "has no tags"),
        ("a.docx", "", "unknown extension .docx; pass --format"),
        ("a.xlsx", "", "expected sentences, but its name means excel"),
        ("a.svm", "1 1:1\n2:1 3:1\n", "line 2: .* whole-number label, not '2:1'"),
        ("a.svm", "0.5 1:1\n", "line 1: .* whole-number label"),
        ("a.svm", "1 1:nan\n", "line 1: expected index:value with a finite value"),
        ("a.svm", "1 1:0,5\n", "line 1: expected index:value"),
        ("a.svm", "1 -1:1\n", "line 1: expected index:value"),
        ("a.svm", "1 1:1e999\n", "line 1: .* too large"),
        ("a.svm", "1 4:1 4:2\n", "line 1: feature index 4 occurs twice"),
        ("a.svm", f"1 {2**63}:1\n", "line 1: .* over the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_get_their_name_line_and_cause(saved, name, content, message):
    read = read_svmlight if name.endswith(".svm") else read_corpus
    with pytest.raises(FormatError, match=f"{name}.*{message}"):
        read(saved(name, content))


def test_text_past_the_size_limit_is_refused_even_when_gzipped(saved, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 1000)
    with pytest.raises(FormatError, match="over the limit of 1,000 bytes"):
        read_corpus(saved("a.tsv.gz", gzip.compress(b"a\tX\n" * 1000)))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(saved, encoding):
    path = saved("a.tsv", CLEAN["a.tsv"].encode(encoding))
    with pytest.raises(FormatError, match=f"line {6 if encoding == 'cp1252' else 1}: .*--encoding"):
        read_corpus(path)
    assert read_corpus(path, encoding=encoding).sentences == EXPECTED
    with pytest.raises(ValueError, match="unknown encoding 'hex'"):
        read_corpus(path, encoding="hex")


@pytest.mark.parametrize("habit", HABITS)
def test_a_file_in_pieces_has_the_lines_of_the_whole(saved, monkeypatch, habit):
    path = saved("a.tsv", HABITS[habit](CLEAN["a.tsv"]))
    whole = source.read_source(path)
    monkeypatch.setattr(source, "_PIECE_BYTES", 1)
    pieces = list(source.read_pieces(path))
    assert "".join(piece.text for piece in pieces) == whole.text
    assert [line for piece in pieces for line in piece.lines()] == list(whole.lines())


@pytest.mark.parametrize("name", ["heart.data", "heart.2021"])
def test_an_extension_that_means_nothing_leaves_the_format_to_the_content(saved, name):
    assert read_svmlight(saved(name, "1 1:1\n")).labels == ["1"]
    assert finding.find_files(saved(name, "a,b\n"), bare=finding.UNKNOWN)[0].format == "unknown"


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(source, "MAX_SENTENCE_CHARACTERS", 100)
    for reader in plain, slashed:
        with pytest.raises(FormatError, match="line 2: over the limit of 100 characters"):
            list(reader.read(source.Source("a", "a/X\n" + "a/X " * 30)))


def test_a_folder_gives_no_sentence_twice(saved, tmp_path):
    saved("a.conll", "a X\n")
    assert read_corpus(tmp_path).sentences == [(["a"], ["X"])]
    saved("a.tsv", "a\tX\n")
    saved("a.tsv.xz", lzma.compress(b"a\tX\n"))
    assert read_corpus(tmp_path).sentences == [(["a"], ["X"])]


def test_lists_folders_and_globs(saved, tmp_path):
    first, second = (
        saved("c[1]/00/a.tsv", "a\tX\n"),
        saved("c[1]/01/b.POS.GZ", gzip.compress(b"b/Y", mtime=0)),
    )
    saved("c[1]/LICENSE.txt", "Not data.")
    saved("c[1]/README", "Nor this.")
    for paths in f"{first}, {second}", tmp_path / "c[1]", f"{tmp_path}/*/0?":
        assert read_corpus(paths).sentences == [(["a"], ["X"]), (["b"], ["Y"])]
    assert read_corpus(saved("a,b.dat", "a/X"), format="pos").sentences == [(["a"], ["X"])]
    with pytest.raises(FileNotFoundError, match=r"\*\.mrg"):
        read_corpus(f"{first},{tmp_path}/*.mrg")


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN["a.tsv"].encode())))
    assert read_corpus("-", format="tsv").sentences == EXPECTED


def test_the_demo_corpus_has_its_makers_split():
    sizes = [sum(len(words) for words, _ in part.sentences) for part in demo_corpus()]
    assert sizes == [64_707, 8_638, 8_025]
