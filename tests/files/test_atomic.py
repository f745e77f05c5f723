import os
import stat

import pytest

from multiverse.errors import ResultsError
from multiverse.files.atomic import open_output
from multiverse.files.inputs import declare_output, record_input, track_inputs


@pytest.fixture(autouse=True)
def usual_umask():
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


def write_output(path, **options):
    with open_output(path, **options) as file:
        file.write(b"new")


@pytest.mark.parametrize(
    ("private", "previous_mode", "expected_mode"),
    [
        (False, None, 0o644),
        (False, 0o600, 0o600),
        (False, 0o664, 0o664),
        (True, None, 0o600),
        (True, 0o640, 0o640),
        (True, 0o644, 0o600),
    ],
)
def test_mode_of_the_output(tmp_path, private, previous_mode, expected_mode):
    path = tmp_path / "out.csv"
    if previous_mode:
        path.touch()
        path.chmod(previous_mode)
    with open_output(path, private=private) as file:
        assert not stat.S_IMODE(os.fstat(file.fileno()).st_mode) & ~expected_mode
    assert stat.S_IMODE(path.stat().st_mode) == expected_mode


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, SystemExit, ValueError])
def test_exception_leaves_only_the_previous_file(tmp_path, error_type):
    path = tmp_path / "out.csv"
    path.write_bytes(b"old")
    with pytest.raises(error_type), open_output(path) as file:
        file.write(b"new")
        raise error_type
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("follow_symlinks", [True, False])
def test_symlink_is_followed_or_replaced(tmp_path, follow_symlinks):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    link.symlink_to(target)
    write_output(link, follow_symlinks=follow_symlinks)
    assert (link.read_bytes(), link.is_symlink()) == (b"new", follow_symlinks)
    assert target.read_bytes() == (b"new" if follow_symlinks else b"old")


def test_special_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ResultsError, match="not a regular file"):
        write_output(tmp_path / "pipe")


@pytest.mark.parametrize("name", ["in.csv", "missing/../in.csv", "symlink", "hardlink", "linked/in.csv"])
def test_input_is_refused_under_every_name(tmp_path, name):
    input_path = tmp_path / "in.csv"
    input_path.write_bytes(b"old")
    (tmp_path / "symlink").symlink_to(input_path)
    (tmp_path / "hardlink").hardlink_to(input_path)
    (tmp_path / "linked").symlink_to(tmp_path)
    with track_inputs():
        with track_inputs():
            record_input(input_path)
        with pytest.raises(ResultsError, match="is the input file"):
            write_output(tmp_path / name)
    with track_inputs(), pytest.raises(ResultsError, match="is the input file"):
        declare_output(tmp_path / name)
        record_input(input_path)
    assert input_path.read_bytes() == b"old"
