"""From the bytes of a text file to UTF-8."""

import codecs
import io
import re
import shutil
from contextlib import ExitStack
from functools import partial
from typing import IO

import chardet

from hedgerow.errors import InputError
from hedgerow_services.files.sources.content import head_of
from hedgerow_services.files.sources.locations import temporary_copy

_BLOCK_BYTES = 1 << 16
_SAMPLE_BYTES = 1 << 18
# A whole word, also where a sample is cut short. The second byte of an East Asian character can be as low as `@`.
_WORD = re.compile(rb"(?<![@-\xff])[@-\xff]{2,}+(?=[\0-?])")
_CAPITALS = re.compile(rb"(?m)^(?!.*[\xc2-\xf4][\x80-\xbf])(?=.*[A-Z]{2})[^a-z\n]+$")  # unless they could be UTF-8
_PUNCTUATION = "\xa0…‘’“”•–—™©®°".encode("cp1252")  # noqa: RUF001
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")


def in_utf8(file: IO[bytes], encoding: str | None, stack: ExitStack, notes: list[str]) -> IO[bytes]:
    """The file in UTF-8, with no byte-order mark and with a line feed in every line ending."""
    head = head_of(file)
    is_wide = b"\0" in head  # UTF-16 has a zero in every line ending
    text = head if encoding or is_wide else _past_ascii(file)
    name = encoding or (_detected(text if is_wide else _words(text)) if text else "ascii")
    file.seek(0)
    try:
        codec = codecs.lookup(name).name
        is_utf8 = codec in ("ascii", "utf-8")
        if is_utf8 and not head.startswith(codecs.BOM_UTF8) and not re.search(rb"\r[^\n]", head):
            return file
        converted = temporary_copy(partial(_transcode, file, "utf-8-sig" if is_utf8 else codec), stack)
    except LookupError:
        raise InputError(f"unknown encoding {name!r}") from None
    except UnicodeError:
        raise InputError(f"the text is not valid {name}: name its encoding with --encoding") from None
    if not (encoding or codec.startswith(("utf", "ascii"))):
        word = _ACCENTED_WORD.search(text.decode(codec, "ignore"))
        notes.append(f"read the text as {name}{f', as in {word[0]!r}' if word else ''} (--encoding names another)")
    return converted


def _past_ascii(file: IO[bytes]) -> bytes:
    """The text from the first block that is not ASCII. It is empty if there is none."""
    for block in iter(partial(file.read, _BLOCK_BYTES), b""):
        if not block.isascii():
            return block + file.read(_SAMPLE_BYTES) + (b"" if file.read(1) else b"\n")
    return b""


def _words(text: bytes) -> bytes:
    """The distinct words with letters beyond ASCII, a line each.

    chardet scores prose. A table's digits and English headings would outweigh these words, and it would take a curly
    apostrophe, a fixed space or a word in capitals for some other encoding.
    """
    words = [word for word in dict.fromkeys(_WORD.findall(text)) if not word.translate(None, _PUNCTUATION).isascii()]
    lines = b"\n%b\n" % b"\n".join(words) if words else b""
    return _CAPITALS.sub(lambda word: word[0].decode("latin-1").lower().encode("latin-1"), lines)


def _detected(sample: bytes) -> str:
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.ALL & ~chardet.EncodingEra.MAINFRAME,  # whose commas and digits are not ASCII
        prefer_superset=True,
        compat_names=False,
        empty_input_encoding="cp1252",
    )
    scores = {guess["encoding"] or "utf-8": guess["confidence"] for guess in guesses}
    # chardet takes all encodings to be equally common, so by chance one of its rare ones often fits a few words best.
    scores["cp1252"] = 2 * scores.get("cp1252", 0) + 0.01
    return max(scores, key=scores.__getitem__)


def _transcode(file: IO[bytes], codec: str, copy: IO[bytes]) -> None:
    with io.TextIOWrapper(file, codec) as text:
        shutil.copyfileobj(text, codecs.getwriter("utf-8")(copy))
