"""Word lists and word vectors."""

import re
from collections.abc import Sequence

import numpy as np

from raycipe.errors import UserError
from raycipe.formats.files import empty_file, open_text, read_json, read_text, suffix
from raycipe.storage.location import Location


def read_word_list(location: Location) -> list[str]:
    """One word a line, a JSON list, or a JSON object of word -> id. Lower-cased, in id order, no repeats."""
    text = read_text(location)
    is_json = suffix(location) == ".json" or text.lstrip().startswith(("[", "{"))
    words = _json_words(location) if is_json else text.splitlines()
    # A spreadsheet saves a single column with quotes or with empty cells beside it.
    words = [word.strip().strip('",;\t ').lower() for word in words]
    for word in words:
        if any(separator in word for separator in ",;\t"):
            raise UserError(f"{location} has more than one word in {word[:60]!r}. Write one word a line")
    if not any(words):
        raise UserError(f"{location} lists no words")
    return list(dict.fromkeys(filter(None, words)))


def _json_words(location: Location) -> list[str]:
    content = read_json(location)
    if isinstance(content, list) and all(isinstance(word, str) for word in content):
        return content
    if isinstance(content, dict) and all(type(id_) in (int, float) for id_ in content.values()):
        if len(set(content.values())) < len(content):
            raise UserError(f"{location} gives the same id to several words. Give each word its own")
        return sorted(content, key=content.__getitem__)
    raise UserError(f"{location} must be a JSON list of words, or an object of word -> id")


def read_word_vectors(location: Location, words: Sequence[str], width: int) -> np.ndarray:
    """float32 `[words, width]` from GloVe or word2vec text, with a row of NaN for a word it lacks."""
    wanted = set(words)
    found: dict[str, np.ndarray] = {}
    checked = False
    with open_text(location) as file:
        for number, line in enumerate(file, 1):
            parts = line.replace("\t", " ").strip(" \r\n").split(" ", 1)
            word = parts[0]
            if not word or (checked and (word not in wanted or word in found)):
                continue
            where, values = f"{location} line {number}", parts[1].split() if len(parts) > 1 else []
            if not checked and re.fullmatch(r"[0-9]+ [0-9]{1,9}", " ".join([word, *values])):
                _check_width(int(values[0]), width, where)  # word2vec's header: word count and width
                continue
            if len(values) > width and not _is_number(values[-width - 1]):
                continue  # A phrase that begins with this word: GloVe 840B has a few, such as `. . .`.
            _check_width(len(values), width, where)
            checked = True
            found[word] = _vector(values, where)
    if not checked:
        raise empty_file(location)
    vectors = np.full((len(words), width), np.nan, np.float32)
    for row, word in enumerate(words):
        if word in found:
            vectors[row] = found[word]
    return vectors


def _check_width(found: int, width: int, where: str) -> None:
    if found != width:
        raise UserError(
            f"{where} has a vector of width {found}, and the model's word vectors have width {width}. "
            f"Use a text file with a word and {width} numbers on each line"
        )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _vector(values: list[str], where: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        vector = np.array([value if _is_number(value) else "nan" for value in values], np.float32)
    if not np.isfinite(vector).all():
        raise UserError(f"{where} has {values[np.isfinite(vector).argmin()]!r} where a finite number must be")
    return vector
