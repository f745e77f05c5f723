"""Splitting of text into blocks of complete lines or CSV records, within the line length limit."""

import re
from collections.abc import Iterator
from typing import IO

from multiverse.data.formats import limits
from multiverse.errors import DataError

_QUOTED_FIELD = re.compile(r'"[^"]*+(?:""[^"]*+)*+"')
# Below these sizes, free text may by chance have the delimiter count of whole records.
_MIN_ENCLOSED_FIELD_COUNT = 7
_MIN_ENCLOSED_LINE_COUNT = 3


def count_lines(text: str) -> int:
    """Return the number of line breaks, which are LF, CRLF or else CR."""
    return text.count("\n") or text.count("\r")


def iter_line_blocks(
    stream: IO[str], block_size: int, file_name: str, line_offset: int, line_limit: int
) -> Iterator[tuple[int, str]]:
    """Yield (number of preceding lines, block of complete lines of about `block_size` characters).

    `line_offset` lines have been read already, and at most `line_limit` may follow.
    """
    first_line_offset = line_offset
    while block := stream.read(block_size):
        block += stream.readline(limits.MAX_LINE_LENGTH + 1)
        _check_line_lengths(block, file_name, line_offset)
        line_count = count_lines(block)
        limits.check_row_count(file_name, line_offset - first_line_offset + line_count, line_limit)
        yield line_offset, block
        line_offset += line_count


def _check_line_lengths(block: str, file_name: str, line_offset: int) -> None:
    line_start = 0
    while len(block) - line_start > limits.MAX_LINE_LENGTH:
        end = line_start + limits.MAX_LINE_LENGTH + 1
        last_break = max(block.rfind("\n", line_start, end), block.rfind("\r", line_start, end))
        if last_break < 0:
            line_number = line_offset + count_lines(block[:line_start]) + 1
            limits.check_line_length(file_name, line_number, len(block) - line_start)
        line_start = last_break + 1


def iter_record_blocks(
    line_blocks: Iterator[tuple[int, str]], delimiter: str, field_count: int, file_name: str
) -> Iterator[tuple[int, str]]:
    """Merge `line_blocks` so that none ends in a quoted field; raise `DataError` for a stray opening quote.

    Arrow would read all rows up to the next quote, or to the end of the block, as one field. As in Arrow, a
    quote opens a field only as its first character.
    """
    separators = rf"{re.escape(delimiter)}\r\n"
    # Matches up to the first quoted field that does not close on its own line.
    single_line_fields = re.compile(
        rf'(?:[^"]++|(?<![^{separators}])"[^"\r\n]*+(?:""[^"\r\n]*+)*+"|(?<=[^{separators}])")*+'
    )
    field_end = re.compile(rf" *(?:[{separators}]|\Z)")
    for line_offset, block in line_blocks:
        position = block.find('"')
        while position >= 0:
            skipped = single_line_fields.match(block, position)
            position = skipped.end() if skipped else position
            if position == len(block):
                break
            field = _QUOTED_FIELD.match(block, position)
            if field is None and len(block) - position <= limits.MAX_LINE_LENGTH:
                _, continuation = next(line_blocks, (0, ""))
                if continuation:
                    block += continuation
                    continue
            if (
                not field
                or not field_end.match(block, field.end())
                or _has_enclosed_records(field[0], delimiter, field_count)
            ):
                excerpt = block[position : position + 30].splitlines()[0]
                raise DataError(
                    f"{file_name}, line {line_offset + count_lines(block[:position]) + 1:,}: the quote that "
                    f"starts {excerpt!r} is not closed in its row, so later rows would be lost. Remove it, "
                    f"or close it; a quoted field has at most {limits.MAX_LINE_LENGTH:,} characters."
                )
            position = field.end()
        yield line_offset, block


def _has_enclosed_records(field: str, delimiter: str, field_count: int) -> bool:
    """Return whether a multi-line `field` is whole records between two stray quotes in one column."""
    line_count = count_lines(field)
    is_large = field_count >= _MIN_ENCLOSED_FIELD_COUNT or line_count >= _MIN_ENCLOSED_LINE_COUNT
    return is_large and field_count > 1 and field.count(delimiter) == (field_count - 1) * line_count
