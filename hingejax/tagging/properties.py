"""The properties of one word, and the recipe that says which of them a tagger uses."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, Self

from hingejax.formats.sentence import Columns
from hingejax.model import WORD_FEATURES, WordCounts

MAX_WINDOW = 10
MAX_AFFIXES = 20
EXTRA = "extra"
_OTHER_WORDS = "other_words"
_DIGEST_BYTES = 4  # enough to count unseen words, and too few to spell one

# A word, or a word and its values in the input columns. None lies beyond the sentence.
Token = str | tuple[str, ...] | None
ExtraFeatures = Callable[[Sequence[str], int], Iterable[str]]


@dataclass(frozen=True)
class Recipe:
    """The choices of `Featurizer.fit`. The defaults are those of a model that records none."""

    window: int = 1
    affixes: int = 4
    shapes: bool = False
    input_columns: tuple[int, ...] = ()
    has_extra_features: bool = False
    normalize: bool = False

    def __post_init__(self) -> None:
        for name, limit in ("window", MAX_WINDOW), ("affixes", MAX_AFFIXES):
            if (value := getattr(self, name)) not in range(limit + 1):
                raise ValueError(f"{name} must be a whole number from 0 to {limit}, not {value!r}")
            object.__setattr__(self, name, int(value))
        object.__setattr__(self, "input_columns", tuple(sorted(set(self.input_columns))))

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> Self:
        return cls(**metadata.get(WORD_FEATURES, {}))

    @property
    def record(self) -> dict[str, Any]:
        """What a model's metadata holds of it."""
        fields = asdict(self) | {"input_columns": list(self.input_columns)}
        return {} if self == Recipe() else {WORD_FEATURES: fields}

    @property
    def positions(self) -> list[str]:
        """From left to right: ..., previous2, previous, current, next, next2, ..."""
        distances = ["", *map(str, range(2, self.window + 1))][: self.window]
        before, after = ([side + far for far in distances] for side in ("previous", "next"))
        return [*reversed(before), "current", *after]

    def normal(self, text: str) -> str:
        return unicodedata.normalize("NFC", text) if self.normalize else text

    def lower(self, word: str) -> str:
        # Unicode lowers the Turkish İ to an i and a combining dot, which no typed word has.
        return self.normal(word.replace("İ", "i").lower()) if self.normalize else word.lower()

    def tokens(self, words: Sequence[str], columns: Columns) -> Sequence[Token]:
        if not self.input_columns:
            return words
        for number in self.input_columns:
            if len(columns.get(number, ())) != len(words):
                raise ValueError(f"these features need input column {number}, for each word")
        return list(zip(words, *(columns.get(n, ()) for n in self.input_columns), strict=True))

    def extra_names(
        self, function: ExtraFeatures, words: Sequence[str], positions: Iterable[int]
    ) -> Iterator[set[str]]:
        """The features that a user's function gives each of a sentence's `positions`."""
        words = list(map(self.normal, words))
        for position in positions:
            names = function(words, position)
            if isinstance(names, str | Mapping) or not isinstance(names, Iterable):
                raise TypeError(
                    "extra_features must return a list of names, such as ['first', 'length=3'], "
                    f"not {names!r}"
                )
            yield set(map(str, names))


class Lexicon:
    """The training set's word counts, and the properties that a word has in their light."""

    def __init__(self, counts: Mapping[str, int], recipe: Recipe) -> None:
        self._counts, self._recipe = counts, recipe
        self._affixes = [(n, f"prefix{n}=", f"suffix{n}=") for n in range(1, recipe.affixes + 1)]
        self._lower_counts: Counter[str] = Counter()
        for word, count in counts.items():
            self._lower_counts[recipe.lower(word)] += count

    def properties(self, token: Token) -> list[str]:
        if token is None:
            return ["boundary"]
        recipe = self._recipe
        word, *values = map(recipe.normal, token if isinstance(token, tuple) else [token])
        lower = recipe.lower(word)
        found = [f"lower={lower}", f"lower_frequency={_frequency_class(self._lower_counts, lower)}"]
        for length, prefix, suffix in self._affixes[: len(lower)]:
            found += prefix + lower[:length], suffix + lower[-length:]
        if word != lower:
            found += f"word={word}", f"word_frequency={_frequency_class(self._counts, word)}"
        if not word.isalpha() and any(map(str.isdigit, word)):
            found.append("has_digit")
        if "-" in word:
            found.append("has_hyphen")
        if not word.islower() and any(map(str.isupper, word)):
            found.append("has_upper")
        if recipe.shapes:
            found.append("shape=" + "".join(kind for kind, _ in groupby(word, _kind_of)))
        found += map("column{}={}".format, recipe.input_columns, values)
        return found


class TrainingCounts(WordCounts):
    """The counts of all the training words, of which a model keeps few."""

    def kept_by(self, features: Sequence[str]) -> dict[str, Any]:
        """Only the words whose frequency class changes a score. The others leave a digest."""
        recipe, weighted = Recipe.of(self.record), {name.partition(".")[2] for name in features}
        lower_counts = Lexicon(self, recipe)._lower_counts

        def counts(kind: str, among: Mapping[str, int], word: str) -> bool:
            level = _frequency_class(among, word)
            return level > 0 and not weighted.isdisjoint({f"{kind}={level}", f"{kind}=0"})

        kept = {
            word: count
            for word, count in self.items()
            if counts("lower_frequency", lower_counts, recipe.lower(word))
            or (word != recipe.lower(word) and counts("word_frequency", self, word))
        }
        others = "".join(sorted({_digest(word) for word in self if word not in kept}))
        return {"word_counts": WordCounts(kept, self.record), _OTHER_WORDS: others}


def were_seen(words: Iterable[str], metadata: Mapping[str, Any]) -> list[bool]:
    """Whether each word occurred in the training set of a model with this metadata."""
    counts, joined = metadata["word_counts"], metadata.get(_OTHER_WORDS, "")
    normal = Recipe.of(getattr(counts, "record", {})).normal
    digests = {
        joined[at : at + 2 * _DIGEST_BYTES] for at in range(0, len(joined), 2 * _DIGEST_BYTES)
    }
    return [word in counts or _digest(word) in digests for word in map(normal, words)]


def _digest(word: str) -> str:
    return hashlib.blake2s(word.encode(errors="replace"), digest_size=_DIGEST_BYTES).hexdigest()


def _frequency_class(counts: Mapping[str, int], word: str) -> int:
    """ceil(log2(count)), in whole numbers. An unseen word counts as seen once."""
    return (counts.get(word, 1) - 1).bit_length()


def _kind_of(character: str) -> str:
    """X for a capital, x for any other letter or a vowel sign, d for a digit, or else itself."""
    category = unicodedata.category(character)
    return "X" if category == "Lu" else {"L": "x", "M": "x", "N": "d"}.get(category[0], character)
