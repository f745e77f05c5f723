"""Reading of several response files into one cycle."""

from tests.data.study_factory import get_load_error, load_fingerprints, make_students


def test_column_names_are_matched_ignoring_case(save_csv, tmp_path):
    frame = make_students()
    save_csv(frame[:20], "a.csv")
    save_csv(frame[20:].rename(columns=str.swapcase), "b.csv")
    assert load_fingerprints(tmp_path / "*.csv") == load_fingerprints(frame)


def test_country_in_two_files_is_rejected(save_csv, tmp_path):
    main = save_csv(make_students(), "main.csv")
    save_csv(make_students(["BBB"], seed=1), "bridge.csv")
    assert "BBB is in 2 files: bridge.csv, main.csv" in get_load_error(tmp_path / "*.csv")
    assert "AAA is in 2 files" in get_load_error([main, main])
