"""Which of an earlier run's hyperparameters are this search's."""

import re
from collections import Counter
from collections.abc import Iterable

_SYNONYMS = {"learningrate": "lr", "wd": "weightdecay", "bs": "batchsize", "numepochs": "epochs"}


def matched_keys(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Ours for each of theirs that has one. `Model.LR` and a lone `lr` both match `model/lr`."""
    own, other = ({_words(key): key for key in keys} for keys in (ours, theirs))
    endings = Counter(words[-1] for words in own), Counter(words[-1] for words in other)
    lone = {words[-1]: key for words, key in own.items() if endings[0][words[-1]] == 1}
    found = {key: lone.get(words[-1]) for words, key in other.items() if endings[1][words[-1]] == 1}
    found |= {key: own[words] for words, key in other.items() if words in own}
    return {key: match for key, match in found.items() if match}


def _words(key: str) -> tuple[str, ...]:
    words = re.split(r"[./](?!\d+$)", re.sub(r"[-_ ]", "", key.casefold()))
    return tuple(_SYNONYMS.get(word, word) for word in words)
