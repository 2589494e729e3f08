"""`hingejax predict`: each answer, on the line where its input was."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from os.path import expanduser, realpath
from types import SimpleNamespace

from absl.flags import Error as UsageError

from hingejax.cli.answers import Answers, as_text
from hingejax.cli.data import Vocabulary, define_input_flags, define_model_flag, load_model
from hingejax.cli.flagset import FlagSet, whole
from hingejax.cli.predict_tables import labelled_tables
from hingejax.formats import FormatError, Sentence, columns, conllu, slashed, svmlight, tsv
from hingejax.formats.files import read_sentences, require_no_input_columns
from hingejax.formats.finding import UNKNOWN, File, find_files
from hingejax.formats.sentence import missing_end
from hingejax.formats.source import STANDARD_INPUT, Source, read_pieces, read_source
from hingejax.model.answers import require_probabilities
from hingejax.model.saving import replacing
from hingejax.tables import delimited
from hingejax.tagging import Tagger

USAGE = "--model=FILE --input=FILES [--output=FILE] [--probabilities] [--explain=K] [FLAGS]"
_HELD_IN_MEMORY = 2**22  # bytes of output; the rest waits in a temporary file
_THROUGH_LAST_BLANK_LINE = re.compile(r".*\n[ \t\r]*\n", re.DOTALL)


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add(
        "input=FILES",
        "What to label; - is standard input, whose lines are answered as they come. Tables come "
        "back with columns added, corpora with new tags, and svmlight rows as one label a line.",
        required=True,
    )
    flags.add(
        "output=FILE", "Write here, whole or not at all. Default: standard output.", expanduser
    )
    flags.group("More than the answer")
    flags.add("probabilities", "Add each class's probability. It needs a model with log loss.")
    flags.add("scores", "Add each class's score.")
    flags.add("top=K", "Give the K best labels, and only their probabilities or scores.", whole(1))
    flags.add("explain=K", "For a table, add the K features that counted most.", whole(1, 1000))
    define_input_flags(flags, later=True)


def run(options: SimpleNamespace) -> None:
    model = load_model(options.model)
    answers = Answers(model, options.probabilities, options.scores, options.top, options.explain)
    vocabulary = Vocabulary.of_model(model)
    if options.probabilities:
        require_probabilities(model.settings)
    if options.explain and not vocabulary.is_for_tables:
        raise UsageError("--explain needs a model of a table")
    if options.top and model.task == "regression":
        raise UsageError("--top ranks labels, and this model predicts an amount")
    if vocabulary.is_for_tagging:
        label = _tagged_files if answers.are_plain else _table_of_words
    else:
        label = labelled_tables if vocabulary.is_for_tables else _labelled_rows
    # As bytes, so that neither the locale nor the platform's line ending changes any.
    pieces = (text.encode() for text in label(answers, options))
    if options.output:
        read = [
            options.model,
            *(file.path for file in find_files(options.input, options.format, UNKNOWN)),
        ]
        if realpath(options.output) in map(realpath, read):
            raise ValueError("--output would overwrite the model or the input")
    elif options.input == STANDARD_INPUT:
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
        return
    with tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY) as held:  # Bad input gives no output.
        for piece in pieces:
            held.write(piece)
        held.seek(0)
        if not options.output:
            return shutil.copyfileobj(held, sys.stdout.buffer)
        with replacing(options.output) as file:
            shutil.copyfileobj(held, file)


def _as_table(rows: Iterable[Sequence[str]], answers: Iterable[list]) -> str:
    return delimited.write(
        ([*row, *map(as_text, own)] for row, own in zip(rows, answers, strict=True)), "\t"
    )


def _labelled_rows(answers: Answers, options: SimpleNamespace) -> Iterator[str]:
    model, count = answers.model, 0
    for piece, rows, X in Vocabulary.of_model(model).read_rows(
        options.input, options, labels=False
    ):
        found = answers.rows(model.scores(X))
        if answers.are_plain:
            has_rows = (svmlight.row_in(line) for _, line in piece.lines())
            yield "".join(
                f"{as_text(next(found)[0])}\n" if has_row else "\n" for has_row in has_rows
            )
        elif rows.labels:
            heading = "" if count else delimited.write([answers.headings()], "\t")
            yield heading + _as_table([()] * len(rows.labels), found)
        count += len(rows.labels)
    if not count:
        raise FormatError(f"{options.input}: no examples found")


def _pieces(file: File, encoding: str | None) -> Iterator[Source]:
    """Runs of whole sentences, each as soon as it has come."""
    if file.format == "text":
        yield from read_pieces(file.path, encoding)
    elif file.format not in ("conllu", "tsv", "columns"):
        yield read_source(file.path, encoding)  # How it reads depends on all of it.
    else:
        held = Source("", "")
        for piece in read_pieces(file.path, encoding):
            held = held._replace(text=held.text + piece.text) if held.text else piece
            if whole := _THROUGH_LAST_BLANK_LINE.match(held.text):
                yield (done := held._replace(text=whole[0]))
                after = held.first_line + sum(1 for _ in done.raw_lines())
                held = Source(held.name, held.text[whole.end() :], after)
        yield held


def _table_of_words(answers: Answers, options: SimpleNamespace) -> Iterator[str]:
    """No corpus format has room for several answers to a word, so each word gets a row."""
    tagger, vocabulary = Tagger(answers.model), Vocabulary.of_model(answers.model)
    heading = delimited.write([["sentence", "word", *answers.headings()]], "\t")
    sentences = (
        sentence
        for file in find_files(options.input, options.format, bare="text")
        for piece in _pieces(file, options.encoding)
        for sentence in _sentences(piece, file.format, vocabulary)
    )
    for number, sentence in enumerate(sentences, start=1):
        scores = tagger.scores(sentence.words, columns=sentence.columns)
        rows = [(str(number), word) for word in sentence.words]
        yield heading * (number == 1) + _as_table(rows, answers.rows(scores))


def _sentences(source: Source, format: str, vocabulary: Vocabulary) -> Iterable[Sentence]:
    input_columns = vocabulary.recipe.input_columns
    if format == "conllu":
        return conllu.read(source, _tag_column(vocabulary), input_columns)
    if format == "columns":
        return columns.read_untagged(source, input_columns)
    require_no_input_columns(source, format, input_columns)
    return read_sentences(source, format)


def _tag_column(vocabulary: Vocabulary) -> str:
    return "upos" if vocabulary.metadata.get("tag_column") == "upos" else "xpos"


def _tagged_files(answers: Answers, options: SimpleNamespace) -> Iterator[str]:
    tagger, files = Tagger(answers.model), find_files(options.input, options.format, bare="text")
    for number, file in enumerate(files, start=1):
        end = ""
        for piece in _pieces(file, options.encoding):
            yield (text := _tagged(piece, file.format, tagger))
            end = (end + text)[-100:]
        if (
            end
            and file.format in ("conllu", "tsv", "columns")
            and (file.format == "tsv" or number < len(files))
        ):
            yield missing_end(end)


def _tagged(source: Source, format: str, tagger: Tagger) -> str:
    def tag(sentence: Sentence) -> Sequence[str]:
        return tagger.tag(sentence.words, columns=sentence.columns)

    vocabulary = Vocabulary.of_model(tagger.model)
    input_columns, gold = vocabulary.recipe.input_columns, vocabulary.metadata.get("tag_column")
    if format == "conllu":
        return conllu.retag(source, _tag_column(vocabulary), tag, input_columns)
    if format == "columns":
        return "".join(
            columns.add_tags(source, input_columns, tag, gold if isinstance(gold, int) else None)
        )
    require_no_input_columns(source, format, input_columns)
    if format == "tsv":
        return "".join(tsv.retag(source, tag))
    return "".join(
        slashed.write(Sentence(each.words, tag(each))) for each in read_sentences(source, format)
    )
