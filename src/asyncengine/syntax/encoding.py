"""From a file's bytes to its text."""

import codecs
from typing import Final

from asyncengine.diagnostics import SourceFile, SourceRange
from asyncengine.errors import ConfigurationError
from asyncengine.syntax.limits import MAX_FILE_BYTES

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS: Final = (
    (codecs.BOM_UTF8, "UTF-8"),
    (codecs.BOM_UTF32_LE, "UTF-32-LE"),
    (codecs.BOM_UTF32_BE, "UTF-32-BE"),
    (codecs.BOM_UTF16_LE, "UTF-16-LE"),
    (codecs.BOM_UTF16_BE, "UTF-16-BE"),
)


def decode_source(name: str, data: bytes) -> SourceFile:
    """Line ends are kept, because inside a heredoc they are part of the string."""
    if len(data) > MAX_FILE_BYTES:
        raise too_large(name)
    encoding, content = _detect(data)
    try:
        return SourceFile(name, content.decode(encoding))
    except UnicodeDecodeError as error:
        position = len(content[: error.start].decode(encoding, "replace"))
        range = SourceRange(SourceFile(name, content.decode(encoding, "replace")), position, position + 1)
        detail = f"The file is not valid {encoding} here. Save it as UTF-8."
        raise ConfigurationError.of("Invalid text encoding", detail, range) from None


def too_large(name: str) -> ConfigurationError:
    return ConfigurationError.of("File too large", f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MiB.")


def _detect(data: bytes) -> tuple[str, bytes]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding, data[len(mark) :]
    # Without a mark, UTF-16 shows as a zero byte beside the first character.
    if len(data) >= 2 and data[:2].count(0) == 1:
        return ("UTF-16-LE" if data[0] else "UTF-16-BE"), data
    return "UTF-8", data
