"""The demo corpus: Google Research's Turkish Web Treebank (Apache 2.0)."""

from hingejax.formats.files import Corpus, read_corpus

_SPLITS = (range(8), (8,), (9,))  # Its makers' split, by a sentence's place in its file modulo 10.


def demo_corpus() -> tuple[Corpus, Corpus, Corpus]:
    """The training, dev and test sets of the treebank that the `demo` extra installs."""
    from importlib import metadata  # It is slow to import, and every command imports this module.

    try:
        # The package's own reader does not import under current protobuf.
        package = metadata.distribution("turkish-treebanks")
    except metadata.PackageNotFoundError:
        raise FileNotFoundError(
            "the demo corpus is not installed; install hingejax with its [demo] extra"
        ) from None
    sections = [read_corpus(str(package.locate_file(f"data/{n}.conllu"))) for n in ("web", "wiki")]
    numbered = [pair for section in sections for pair in enumerate(section.sentences)]
    train, dev, test = (
        Corpus([sentence for index, sentence in numbered if index % 10 in split], "xpos")
        for split in _SPLITS
    )
    return train, dev, test
