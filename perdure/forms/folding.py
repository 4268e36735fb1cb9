"""Making a text ready for patterns, with each character left in its place so that a match can be cut from the text."""

import unicodedata


def lowered(text: str) -> str:
    return "".join(lower if len(lower := character.lower()) == 1 else character for character in text)


def folded(text: str) -> str:
    """In lower case and half width, with straight apostrophes."""

    def fold(character: str) -> str:
        plain = unicodedata.normalize("NFKC", character).lower()
        return plain if len(plain) == 1 else character

    return "".join(map(fold, text)).replace("’", "'")
