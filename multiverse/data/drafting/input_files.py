"""Classification of the files given to `init`: data, control files, item workbooks and documentation."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from multiverse.data.drafting.inferred_spec import DataFile
from multiverse.data.formats.fixed_width import read_control_file
from multiverse.data.formats.opening import FORMAT_BY_EXTENSION, find_files, get_extension, open_sources
from multiverse.data.preparation.label_pooling import pool_factor_levels
from multiverse.data.validation.problems import map_collecting_errors
from multiverse.errors import DataError
from multiverse.spec.schema.data import FileFormatSpec

_DOCUMENT_EXTENSIONS = frozenset(
    {".pdf", ".doc", ".docx", ".htm", ".html", ".md", ".sas", ".r", ".yaml", ".yml"}
)
_DOCUMENT_NAME = re.compile(r"codebook|readme|dict(ionary)?$", re.IGNORECASE)
_SPSS_LAYOUT = re.compile(rb"^\s*data\s+list\b", re.IGNORECASE | re.MULTILINE)
_SAS_LAYOUT = re.compile(rb"^\s*(infile|proc\s+format|libname|filename)\b", re.IGNORECASE | re.MULTILINE)
_SNIFFED_BYTES = 2**16


@dataclass
class InputFiles:
    """The given paths by role. `cycles` holds each path's specified cycle, and `unused` each reason."""

    cycles: dict[Path, str | None]
    data: list[Path] = field(default_factory=list)
    controls: list[Path] = field(default_factory=list)
    workbooks: list[Path] = field(default_factory=list)
    unused: dict[Path, str] = field(default_factory=dict)

    def open_files(self, paths: Sequence[Path], keys: FileFormatSpec) -> list[DataFile]:
        """Open `paths`, each with its control file. A `DataError` lists all problems."""

        def open_file(path: Path) -> DataFile:
            control = _find_control_file(path, self.controls)
            file_keys = keys.model_copy(update={"control": control and str(control)})
            return DataFile(path, open_sources([str(path)], Path(), file_keys)[0], control, self.cycles[path])

        files = map_collecting_errors(open_file, paths)
        sources = pool_factor_levels([file.source for file in files])
        return [replace(file, source=source) for file, source in zip(files, sources, strict=True)]


def classify_files(patterns: Sequence[tuple[str | None, str]]) -> InputFiles:
    """Classify the files that match `patterns`, (cycle, glob pattern or directory) pairs, without parsing."""
    files = InputFiles(_expand_patterns(patterns))
    for path in files.cycles:
        is_document = path.suffix.lower() in _DOCUMENT_EXTENSIONS or _DOCUMENT_NAME.search(path.stem)
        if path.suffix.lower() == ".sas7bcat" or _is_spss_syntax(path):
            files.controls.append(path)
        elif _SAS_LAYOUT.search(_read_text_start(path)):
            files.unused[path] = "SAS syntax; fixed-width text is read with its SPSS syntax"
        elif is_document and len(files.cycles) > 1:
            files.unused[path] = "documentation, by its name"
        elif FORMAT_BY_EXTENSION.get(get_extension(path)) == "spreadsheet":
            files.workbooks.append(path)
        else:
            files.data.append(path)
    if not files.data:
        files.data, files.workbooks = files.workbooks, []
    if not files.data:
        raise DataError("Name the data file too, beside its control file or documentation.")
    return files


def _expand_patterns(patterns: Sequence[tuple[str | None, str]]) -> dict[Path, str | None]:
    """Return the matching files, each with its specified cycle. A directory stands for its files."""

    def find_pattern_files(pattern: str) -> list[Path]:
        is_directory = Path(pattern).expanduser().is_dir()
        return find_files(f"{glob.escape(pattern)}/*" if is_directory else pattern, Path())

    matches = map_collecting_errors(find_pattern_files, [pattern for _, pattern in patterns])
    cycles: dict[Path, str | None] = {}
    for (cycle, _), files in zip(patterns, matches, strict=True):
        for path in map(Path.resolve, files):
            other_cycle = cycles.get(path)
            if cycle and other_cycle and other_cycle != cycle:
                raise DataError(
                    f"{path.name} is in the cycles {other_cycle} and {cycle}. Narrow the patterns."
                )
            cycles[path] = cycle or other_cycle
    return cycles


def _read_text_start(path: Path) -> bytes:
    """Return the first bytes of a `.txt` file, and none of any other or of an unreadable one."""
    if path.suffix.lower() != ".txt":
        return b""
    try:
        with path.open("rb") as file:
            return file.read(_SNIFFED_BYTES).removeprefix(b"\xef\xbb\xbf")
    except OSError:
        # Opening it as data reports the error.
        return b""


def _is_spss_syntax(path: Path) -> bool:
    """Return whether `path` is an SPSS control file; the OECD publishes them with the extension `.txt`."""
    return path.suffix.lower() == ".sps" or bool(_SPSS_LAYOUT.search(_read_text_start(path)))


def _find_control_file(path: Path, control_paths: Sequence[Path]) -> Path | None:
    """Return the control file of the data file `path`.

    It is the SPSS syntax that names `path`, from `control_paths` or else from the same directory. The
    fallback is the only syntax file in `control_paths`.
    """
    if get_extension(path) == ".sas7bdat":
        return next((control for control in control_paths if control.suffix.lower() == ".sas7bcat"), None)
    if get_extension(path) not in (".txt", ".dat"):
        return None
    syntax_paths = [control for control in control_paths if control.suffix.lower() != ".sas7bcat"]
    for control in [*syntax_paths, *filter(_is_spss_syntax, sorted(path.parent.iterdir()))]:
        try:
            data_file = read_control_file(control).data_file
        except DataError:
            if control in syntax_paths:
                raise
            continue
        if data_file.casefold() in (path.name.casefold(), path.stem.casefold()):
            return control
    return syntax_paths[0] if len(syntax_paths) == 1 else None
