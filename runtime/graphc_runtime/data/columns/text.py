"""Encodes a column of free text, as the indices of its words or as a flag for each word of a vocabulary."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import chain, repeat
from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct
from unicode_segmentation_rs import split_word_bounds

from graphc_runtime.data.columns.notices import Unexpected
from graphc_runtime.data.containers import Table, as_text
from graphc_runtime.data.settings import TextOptions
from graphc_runtime.typing import Array

PADDING, UNKNOWN_WORD = 0, 1
_END = "\0"
_BETWEEN_TEXTS = f"\n{_END}\n"  # a word never spans a line break, even if a combining mark follows
_WORD_CHARACTERS = re.compile(rf"\w+|[$€£¥₹]|{_END}")
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u309f\u3400-\u9fff]"
"""Thai, Lao, Burmese, Khmer, hiragana and Chinese, in which Unicode's rules make each character a word."""
_PAIR = re.compile(rf"(?=({_UNSPACED}{{2}}|{_END}))")

type WordRules = Literal["unicode", "word_characters"]
"""Models of format version 1 know only runs of word characters."""


def _tokens(texts: Iterable[str], rules: WordRules, with_pairs: bool) -> Iterator[list[str]]:
    """The words of all the texts in one pass, with `_END` after each text. Then likewise any pairs of characters."""
    joined = _BETWEEN_TEXTS.join([*map(str.replace, texts, repeat(_END), repeat(" ")), ""])
    joined = unicodedata.normalize("NFKC", joined).casefold()
    if rules == "word_characters":
        yield _WORD_CHARACTERS.findall(joined)
        return
    yield list(filter(str.strip, split_word_bounds(joined.encode(errors="replace").decode())))
    if with_pairs and not joined.isascii():
        yield _PAIR.findall(joined)


def words_per_text(texts: Collection[str]) -> float:
    [tokens] = _tokens(texts, "unicode", with_pairs=False)
    return sum(unicodedata.category(token[0])[0] == "L" for token in tokens) / len(texts)


class Words(Struct, frozen=True, dict=True, tag_field="kind", tag="words"):
    column: str
    vocabulary: tuple[str, ...]
    length: int | None
    """How many words of each text get an index, with padding at the end. None for flags."""
    rules: WordRules

    first_index: ClassVar[int] = 2

    @staticmethod
    def fit(table: Table, column: str, rows: Array | slice, options: TextOptions, as_indices: bool) -> Words:
        # Flags lose the order of a word's characters, so pairs of them get flags too.
        counts = Counter(chain(*_tokens(as_text(table[column])[rows].cells(), "unicode", with_pairs=not as_indices)))
        del counts[_END]
        # In a real corpus, words seen once stay unknown, so that the model learns what to make of unknown words.
        least = 2 if len(counts) > 1000 else 1
        common = sorted((word for word in counts if counts[word] >= least), key=lambda word: (-counts[word], word))
        vocabulary = tuple(common[: max(0, options.vocab_size - Words.first_index)])
        return Words(column, vocabulary, options.max_length if as_indices else None, "unicode")

    @property
    def width(self) -> int:
        return self.length or len(self.vocabulary)

    @property
    def index_count(self) -> int:
        return self.first_index + len(self.vocabulary)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{part}]" for part in (range(self.length) if self.length else self.vocabulary)]

    def fits(self, index_count: int | None) -> bool:
        if self.length is None:
            return index_count is None
        return self.length > 0 and self.index_count <= (index_count or 0)

    @cached_property
    def _index_of(self) -> dict[str, int]:
        return {_END: PADDING} | {word: index for index, word in enumerate(self.vocabulary, self.first_index)}

    def encode(self, table: Table, out: Array) -> Unexpected:
        for tokens in _tokens(as_text(table[self.column]).cells(), self.rules, with_pairs=not self.length):
            indices = np.fromiter(map(self._index_of.get, tokens, repeat(UNKNOWN_WORD)), np.int32, len(tokens))
            ends = np.flatnonzero(indices == PADDING)
            sizes = np.diff(ends, prepend=-1)
            rows = np.repeat(np.arange(len(ends)), sizes)
            if self.length:
                positions = np.arange(len(indices)) - np.repeat(ends + 1 - sizes, sizes)
                kept = positions < self.length
                out[rows[kept], positions[kept]] = indices[kept]
            else:
                kept = indices >= self.first_index
                out[rows[kept], indices[kept] - self.first_index] = 1
        return Unexpected()
