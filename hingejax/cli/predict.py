"""`hingejax predict`: labels to standard output, each on the line where its input was."""

import io
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace

from hingejax._ranking import require_probabilities
from hingejax.cli.answers import Answers
from hingejax.cli.data import Vocabulary, define_format_flag, define_model_flag, load_model
from hingejax.cli.flagset import FlagSet, whole
from hingejax.cli.predict_tables import labelled_tables
from hingejax.formats import FormatError, Sentence, columns, conllu, slashed, svmlight, tsv
from hingejax.formats.files import read_sentences, require_no_input_columns, svmlight_sources
from hingejax.formats.finding import File, find_files
from hingejax.formats.sentence import missing_end
from hingejax.formats.source import read_source
from hingejax.tables import delimited
from hingejax.tagging import Tagger

USAGE = "--model=FILE --input=FILES [--format=NAME] [--probabilities] [--scores] [--top=K]"


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add(
        "input=FILES",
        "What to label; - is standard input. Tables come back with columns added, CoNLL-U and "
        "two columns with their tags changed, "
        "columns with one more, other sentences as word/TAG, and rows as one label a line. "
        "Without an extension, a tagger expects one tokenized sentence a line.",
        required=True,
    )
    define_format_flag(flags)
    flags.add("probabilities", "Add each class's probability. It needs a model with log loss.")
    flags.add("scores", "Add each class's score.")
    flags.add("top=K", "Give the K best labels, and only their probabilities or scores.", whole(1))


def run(options: SimpleNamespace) -> None:
    model = load_model(options.model)
    answers = Answers(model, options.probabilities, options.scores, options.top)
    if options.probabilities:
        require_probabilities(model.settings)
    vocabulary = Vocabulary.of_model(model)
    if vocabulary.is_for_tagging:
        label = _tagged_files if answers.are_plain else _table_of_words
    else:
        label = labelled_tables if vocabulary.is_for_tables else _labelled_rows
    # Held back, so that bad input gives no output. As bytes, so that neither the locale nor the
    # platform's line ending changes any.
    output = io.BytesIO()
    output.writelines(text.encode() for text in label(answers, options.input, options.format))
    output.seek(0)
    shutil.copyfileobj(output, sys.stdout.buffer)


def _labelled_rows(answers: Answers, paths: str, format: str | None) -> Iterator[str]:
    model = answers.model
    sources = list(svmlight_sources(paths, format))
    rows = svmlight.read(sources, need_labels=False)
    if not rows.labels:
        raise FormatError(f"{paths}: no examples found")
    scores = model.scores(Vocabulary.of_model(model).features_of(rows, paths))
    if not answers.are_plain:
        yield delimited.write([answers.headings()], "\t")
        yield delimited.write(answers.beside([()] * len(scores), scores), "\t")
        return
    classes = iter(scores.argmax(axis=1).tolist())
    for source in sources:
        for _, line in source.lines():
            yield f"{model.labels[next(classes)]}\n" if svmlight.row_in(line) else "\n"


def _table_of_words(answers: Answers, paths: str, format: str | None) -> Iterator[str]:
    """No corpus format has room for several answers to a word, so each word gets a row."""
    tagger, vocabulary = Tagger(answers.model), Vocabulary.of_model(answers.model)
    yield delimited.write([["sentence", "word", *answers.headings()]], "\t")
    files = find_files(paths, format, bare="text")
    sentences = (sentence for file in files for sentence in _sentences(file, vocabulary))
    for number, sentence in enumerate(sentences, start=1):
        scores = tagger.scores(sentence.words, columns=sentence.columns)
        rows = ((str(number), word) for word in sentence.words)
        yield delimited.write(answers.beside(rows, scores), "\t")


def _sentences(file: File, vocabulary: Vocabulary) -> Iterable[Sentence]:
    source, input_columns = read_source(file.path), vocabulary.recipe.input_columns
    if file.format == "conllu":
        return conllu.read(source, _tag_column(vocabulary), input_columns)
    if file.format == "columns":
        return columns.read_untagged(source, input_columns)
    require_no_input_columns(source, file.format, input_columns)
    return read_sentences(source, file.format)


def _tag_column(vocabulary: Vocabulary) -> str:
    return "upos" if vocabulary.metadata.get("tag_column") == "upos" else "xpos"


def _tagged_files(answers: Answers, paths: str, format: str | None) -> Iterator[str]:
    tagger = Tagger(answers.model)
    files = find_files(paths, format, bare="text")
    for number, file in enumerate(files, start=1):
        yield from _tagged(file, tagger, is_last=number == len(files))


def _tagged(file: File, tagger: Tagger, is_last: bool) -> Iterator[str]:
    def tag(sentence: Sentence) -> Sequence[str]:
        return tagger.tag(sentence.words, columns=sentence.columns)

    source, vocabulary = read_source(file.path), Vocabulary.of_model(tagger.model)
    input_columns = vocabulary.recipe.input_columns
    if file.format not in ("conllu", "columns"):
        require_no_input_columns(source, file.format, input_columns)
    if file.format == "conllu":
        text = conllu.retag(source, _tag_column(vocabulary), tag, input_columns)
    elif file.format == "columns":
        text = "".join(columns.add_tags(source, input_columns, tag))
    elif file.format == "tsv":
        text = "".join(tsv.retag(source, tag))
    else:
        for sentence in read_sentences(source, file.format):
            yield slashed.write(Sentence(sentence.words, tag(sentence)))
        return
    yield text
    if text and (file.format == "tsv" or not is_last):
        yield missing_end(text)
