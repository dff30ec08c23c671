"""Guesses a sample's next tokens from text at hand: the prompt, its own words so far, and its siblings'."""

from collections.abc import Sequence

NGRAM = 3  # last tokens that must have occurred before
LATEST = 16  # of their occurrences, that are compared
LONGEST_MATCH = 32  # tokens that are compared at each
LONGEST = 15  # tokens of a draft
LONGEST_REST = 8  # matches that are let pass after a miss


class NgramIndex:
    """Where each run of tokens has occurred. The samples of one request share one."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt = prompt
        self._places: dict[tuple[int, ...], list[tuple[Sequence[int], int]]] | None = None

    def note(self, tokens: Sequence[int], end: int) -> None:
        """The token at `end` has just followed those before it."""
        if self._places is None:
            self._places = {}
            for at in range(NGRAM, len(self._prompt)):
                self.note(self._prompt, at)
        self._places.setdefault(tuple(tokens[end - NGRAM : end]), []).append((tokens, end))

    def continuation(self, tokens: Sequence[int], length: int) -> Sequence[int]:
        """What followed the longest match of these tokens' end, among the latest few."""

        def matched(place: tuple[Sequence[int], int]) -> int:
            source, end = place
            for n in range(NGRAM, min(end, len(tokens), LONGEST_MATCH)):
                if source[end - n - 1] != tokens[-n - 1]:
                    return n
            return LONGEST_MATCH

        places = (self._places or {}).get(tuple(tokens[-NGRAM:]), [])
        latest = reversed(places[-LATEST:])
        source, end = max(latest, key=matched, default=((), 0))
        return source[end : end + length]


class Drafter:
    """Drafts grow while they are right, and pause after they miss."""

    def __init__(self, ngrams: NgramIndex) -> None:
        self.ngrams = ngrams
        self._streak = self._misses = self._rest = 0

    def draft(self, tokens: Sequence[int], most: int) -> Sequence[int]:
        draft = self.ngrams.continuation(tokens, min(2 + self._streak, LONGEST, most))
        if draft and self._rest:
            self._rest -= 1
            return ()
        return draft

    def learn(self, right: bool) -> None:
        if right:
            self._streak, self._misses = self._streak + 1, 0
        else:
            self._streak, self._rest = min(self._streak // 4, 3), min(2**self._misses - 1, LONGEST_REST)
            self._misses += 1
