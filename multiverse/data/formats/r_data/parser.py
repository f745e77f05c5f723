"""Parsing of R's serialization format with rdata, with a fast path for character vectors.

rdata builds two objects and two NumPy arrays for each element of a character vector, which is most of its run
time on survey files. The subclass here shares one object between equal strings. pyreadr is not an
alternative, because it drops value labels and the tags of missing values.
"""

import bz2
import gzip
import lzma
import struct
import warnings
from typing import Any

from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_DECOMPRESSORS_BY_SIGNATURE: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ\x00": lzma.decompress,
}
# The headers of save() in versions 2 and 3, and of saveRDS(), in R's default big-endian (XDR) encoding.
_XDR_HEADERS = (b"RDX2\nX\n", b"RDX3\nX\n", b"X\n")
_INT32 = struct.Struct(">i")
_STRING_HEADER_BYTES = 8


def parse_r_bytes(content: bytes) -> RData:
    """Return rdata's parse tree of the `content` of an .rds or .RData file."""
    for signature, decompress in _DECOMPRESSORS_BY_SIGNATURE.items():
        if content.startswith(signature):
            content = decompress(content)
    header = next((header for header in _XDR_HEADERS if content.startswith(header)), None)
    with warnings.catch_warnings():
        # rdata warns about the file extension, which it is not given.
        warnings.simplefilter("ignore")
        if header is None:
            return parse_data(content)
        parser = _StringInterningParser(content, len(header))
        parsed = parser.parse_all()
    parser.check_complete()
    return parsed


class _StringInterningParser(ParserXDR):
    """An XDR parser that parses each distinct string once."""

    def __init__(self, content: bytes, offset: int) -> None:
        # BytesIO shares the buffer of a bytes object, but copies that of a memoryview.
        super().__init__(content, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)  # type: ignore[arg-type]
        self.file.seek(offset)
        self.content = content
        self.strings_by_record: dict[bytes, RObject] = {}

    def parse_int(self) -> int:
        return int(_INT32.unpack(self.file.read(_INT32.size))[0])

    def _parse_vector_value(
        self, reference_list: list[RObject] | None, bytecode_rep_list: list[RObject | None] | None = None
    ) -> list[RObject]:
        """Parse a list or character vector. A string's record is its flags, length (-1 for NA) and bytes."""
        element_count = self.parse_int()
        content, start = self.content, self.file.tell()
        if not element_count or content[start + 3] != RObjectType.CHAR.value:
            return [self.parse_R_object(reference_list, bytecode_rep_list) for _ in range(element_count)]
        strings = []
        for _ in range(element_count):
            (length,) = _INT32.unpack_from(content, start + _INT32.size)
            end = start + _STRING_HEADER_BYTES + (length if length > 0 else 0)
            record = content[start:end]
            string = self.strings_by_record.get(record)
            if string is None:
                self.file.seek(start)
                string = self.parse_R_object(reference_list, bytecode_rep_list)
                if self.file.tell() != end:
                    raise ValueError(f"malformed string at byte {start}")
                self.strings_by_record[record] = string
            strings.append(string)
            start = end
        self.file.seek(start)
        return strings
