"""A checksum in a figure's metadata, which shows that multiverse wrote the file and nobody edited it."""

import hashlib
import re
import zlib
from io import BytesIO

from matplotlib.figure import Figure

_PREFIX = "multiverse-figure-"
_CHECKSUM_LENGTH = 16
_SIGNATURE_PATTERN = re.compile(f"{_PREFIX}([0-9a-f]{{{_CHECKSUM_LENGTH}}})".encode())
_CRC_SIZE = 4


def render_signed_figure(figure: Figure, file_format: str) -> bytes:
    """Return the content of an `svg`, `pdf` or `png` file of `figure`, with the signature as its creator."""
    buffer, key = BytesIO(), "Software" if file_format == "png" else "Creator"
    figure.savefig(buffer, format=file_format, metadata={key: _PREFIX + "0" * _CHECKSUM_LENGTH})
    content = bytearray(buffer.getvalue())
    match = _SIGNATURE_PATTERN.search(buffer.getvalue())
    assert match is not None
    content[slice(*match.span(1))] = _compute_checksum(match)
    if file_format == "png":
        # The signature ends a tEXt chunk, whose CRC follows it.
        crc = zlib.crc32(content[content.rindex(b"tEXt", 0, match.start()) : match.end()])
        content[match.end() : match.end() + _CRC_SIZE] = crc.to_bytes(_CRC_SIZE)
    return bytes(content)


def has_valid_signature(content: bytes) -> bool:
    match = _SIGNATURE_PATTERN.search(content)
    return match is not None and match[1] == _compute_checksum(match)


def _compute_checksum(match: re.Match[bytes]) -> bytes:
    """Hash the file without the checksum itself and the bytes after it, which are a CRC in a PNG."""
    signed_content = match.string[: match.start(1)] + match.string[match.end() + _CRC_SIZE :]
    return hashlib.sha256(signed_content).hexdigest()[:_CHECKSUM_LENGTH].encode()
