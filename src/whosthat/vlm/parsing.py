"""Which name an answer gives, however a model has written it."""

import re
import unicodedata
from collections.abc import Iterable

Words = tuple[str, ...]
SEXES = {"f": "female", "m": "male"}
# Examples, to the end of their sentence; what is ruled out, to the end of its clause.
NO_ANSWER = re.compile(
    r"\b(?:such as|for example)\b[^.\n]*|"
    r"(?:\b(?:not|cannot|unable|neither|unlike)\b|n['’]t\b)"
    r".*?(?=[;:!?\n—–]| - |(?<!\bmr)\.|\bbut\b|$|"
    r",(?!(?-i: [A-Z]\S+)* (?:or|nor|and)\b))",
    re.IGNORECASE,
)
EMPHASIS = re.compile(r"(?:\*\*|__)(.+?)(?:\*\*|__)")


def _words(text: str) -> Words:
    plain = unicodedata.normalize("NFKD", text.casefold().replace("♀", " f ").replace("♂", " m "))
    return tuple(re.findall(r"[a-z]+|\d+", re.sub(r"[\u0300-\u036f]", "", plain)))


def _spellings(name: str) -> list[Words]:
    if not (words := _words(name)):  # a name in another script
        return []
    *stem, last = words
    spellings = [words, ("".join(words),)]
    if stem and last in SEXES:
        spellings += [(*stem, SEXES[last]), (SEXES[last], *stem)]
    if stem and last == "d":
        spellings.append(("".join(stem) + "ed",))
    if words[0] == "mr":
        spellings.append(("mister", *words[1:]))
    return spellings


class NameParser:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = {spelling: name for name in names for spelling in _spellings(name)}
        self._longest = max(map(len, self._names))

    def _first(self, text: str) -> str | None:
        words = _words(text)
        for start in range(len(words)):
            for length in range(self._longest, 0, -1):
                if name := self._names.get(words[start : start + length]):
                    return name
        return None

    def __call__(self, answer: str) -> str | None:
        """The first name in bold, or else the first. None for a refusal, or a bare Nidoran."""
        answer = NO_ANSWER.sub(" . ", answer)
        emphasised = filter(None, map(self._first, EMPHASIS.findall(answer)))
        return next(emphasised, None) or self._first(answer)
