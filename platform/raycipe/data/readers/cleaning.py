"""Scraped text to plain text."""

import html
import re
import unicodedata

_BREAK_TAG = re.compile(r"</?(?:br|p|li|div|tr|h\d)\b[^<>]*+>", re.IGNORECASE)
_TAG = re.compile(r"</?[A-Za-z][^<>]*+>")
# Control codes, soft hyphens, zero-width spaces, and halves of surrogate pairs, which UTF-8 cannot hold.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff\ud800-\udfff]")
# Python refuses to convert very long numbers, and no character has one.
_ENTITY = re.compile(r"&#?\w{1,32};")
_MOST_ESCAPES = 3
"""Sites escape text that is already escaped."""
_WORD = re.compile(r"\w+")


def plain_lines(text: str) -> list[str]:
    """The lines that are not blank, whether line breaks or HTML tags end them."""
    return [line for line in _without_markup(text).splitlines() if line.strip()]


def clean_text(text: str) -> str:
    """One line, without markup, entities or invisible characters."""
    text = _without_markup(text)
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def has_word(text: str) -> bool:
    return any(word[0].isalpha() for word in _WORD.finditer(text))


def unescaped(text: str) -> str:
    for _ in range(_MOST_ESCAPES):
        if "&" in text:
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return text


def _without_markup(text: str) -> str:
    text = unescaped(text)
    return _TAG.sub("", _BREAK_TAG.sub("\n", text)) if "<" in text else text
