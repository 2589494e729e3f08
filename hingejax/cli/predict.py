"""`hingejax predict`: labels to standard output."""

import sys
from types import SimpleNamespace

from hingejax.cli.data import Vocabulary, define_format_flag, define_model_flag
from hingejax.cli.flagset import FlagSet
from hingejax.formats import Sentence, columns, conllu, read_svmlight, slashed
from hingejax.formats.files import File, find_files, read_sentences
from hingejax.formats.source import read_source
from hingejax.model import Model
from hingejax.tagging import Tagger

USAGE = "--model=FILE --input=FILES [--format=NAME]"


def define_flags(flags: FlagSet) -> None:
    define_model_flag(flags)
    flags.add(
        "input=FILES",
        "What to label; - is standard input. CoNLL-U comes back with only its tag column "
        "changed, .tsv as two columns, other sentences as word/TAG, and rows as one label a line. "
        "Without an extension, a tagger expects one tokenized sentence a line.",
        required=True,
    )
    define_format_flag(flags)


def run(options: SimpleNamespace) -> None:
    model = Model.load(options.model)
    if Vocabulary.of_model(model).is_for_tagging:
        tagger = Tagger(model)
        files = find_files(options.input, options.format, bare="text")
        texts = [_tagged(file, tagger) for file in files]
        if files[0].format == "conllu":
            texts[:-1] = [text + conllu.missing_end(text) for text in texts[:-1]]
    else:
        X = read_svmlight(options.input, format=options.format).features(model.features)
        texts = [f"{model.labels[index]}\n" for index in model.predict(X)]
    # As bytes, so that neither the locale nor the platform's line ending changes any.
    sys.stdout.buffer.writelines(text.encode() for text in texts)


def _tagged(file: File, tagger: Tagger) -> str:
    source = read_source(file.path)
    tag_column = tagger.model.metadata.get("tag_column") or "xpos"
    if file.format == "conllu":
        return conllu.retag(source, tag_column, tagger.tag)
    write = columns.write if file.format == "tsv" else slashed.write
    sentences = read_sentences(source, file.format, tag_column)
    return "".join(write(Sentence(words, tagger.tag(words))) for words, _ in sentences)
