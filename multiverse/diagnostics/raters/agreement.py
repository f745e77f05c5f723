"""Inter-rater agreement on double-scored responses."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from multiverse.data.formats.source import Source
from multiverse.data.preparation.conversion import convert_to_codes, convert_to_texts
from multiverse.data.study import Items
from multiverse.diagnostics.raters.table_reading import normalize_case, open_table, read_columns
from multiverse.errors import DataError, format_list

MIN_ITEM_AGREEMENT = 0.85
"""The minimum exact agreement that PISA requires on each item."""
_KEY_COLUMNS = ["country", "item"]
_SCORE_COLUMNS = ["first", "second"]
_CODE_COLUMNS = ["first_code", "second_code"]
# First digits of the IEA's two-digit codes.
_INCORRECT, _NO_RESPONSE = "7", "9"


def rater_agreement(double_scoring: pd.DataFrame) -> pd.DataFrame:
    """Compute exact agreement and Cohen's kappa for each country and item.

    Parameters
    ----------
    double_scoring : pandas.DataFrame
        One row per double-scored response, with the columns `item`, `first` and `second` (the two scores)
        and, optionally, `country`. Alternatively an IEA reliability file, in which `MER52058` holds the
        second codes of `ME52058`.

    Returns
    -------
    pandas.DataFrame
        The columns `country`, `item`, `responses`, `agreement` (of scores), `code_agreement` (of codes),
        `kappa`, and `below_standard`, which flags an agreement below PISA's standard of 0.85.

    Raises
    ------
    DataError
        If the table is in neither format, or no response has two scores.
    """
    return build_agreement_table(read_double_scoring(open_table(double_scoring, Path.cwd())))


def read_double_scoring(sources: Sequence[Source], items: Items | None = None) -> pd.DataFrame:
    """Return one row per double-scored response, with its two scores and its two codes."""
    tables = [
        _read_long_table(source, items) if source.find_column("item") else _read_reliability_file(source)
        for source in sources
    ]
    pairs = pd.concat(tables, ignore_index=True)
    if pairs.empty:
        raise DataError(f"No response has two scores in {format_list(source.name for source in sources)}.")
    item_names = items.names if items else ()
    return pairs.assign(
        country=normalize_case(pairs["country"]), item=normalize_case(pairs["item"], item_names)
    )


def build_agreement_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """Compute agreement and kappa = (agreement - chance) / (1 - chance), with chance from the marginals."""
    grouped = pairs.assign(
        agreement=pairs["first"] == pairs["second"],
        code_agreement=pairs["first_code"] == pairs["second_code"],
    ).groupby(_KEY_COLUMNS)
    table = grouped[["agreement", "code_agreement"]].mean()
    table.insert(0, "responses", grouped.size())
    first_marginals, second_marginals = (
        grouped[column].value_counts(normalize=True).rename_axis([*_KEY_COLUMNS, "score"])
        for column in _SCORE_COLUMNS
    )
    chance_agreement = (first_marginals * second_marginals).groupby(_KEY_COLUMNS).sum()
    table["kappa"] = (table["agreement"] - chance_agreement) / (1 - chance_agreement).replace(0, np.nan)
    return table.assign(below_standard=table["agreement"] < MIN_ITEM_AGREEMENT).reset_index()


def _read_long_table(source: Source, items: Items | None) -> pd.DataFrame:
    item_column, *score_columns = source.require_columns(
        (name, "double_scoring") for name in ("item", *_SCORE_COLUMNS)
    )
    table = read_columns(source, dict(zip(_SCORE_COLUMNS, score_columns, strict=True)), convert_to_codes)
    table = table.join(_read_labels(source, {"item": item_column}, "country")).dropna(subset=_SCORE_COLUMNS)
    if table.isna().any(axis=None):
        raise DataError(f"{source.name} has scores without an item or a country. Fill those in.")
    if items:
        _validate_scores(source, table, items)
    return table.assign(first_code=table["first"], second_code=table["second"])


def _validate_scores(source: Source, table: pd.DataFrame, items: Items) -> None:
    """Reject scores outside an item's range, since a missing code such as 9 would count as a rating."""
    ratings = table.melt("item", _SCORE_COLUMNS).drop_duplicates()
    ratings["item"] = normalize_case(ratings["item"], items.names)
    max_scores = ratings["item"].map(dict(zip(items.names, items.max_scores, strict=True)))
    scores = pd.to_numeric(ratings["value"].where(ratings["value"].str.fullmatch("[0-9]{1,3}")))
    invalid = ratings[max_scores.notna() & ~(scores <= max_scores)]
    if len(invalid):
        raise DataError(
            f"{source.name} has the value(s) {format_list(invalid['value'].unique())} for "
            f"{format_list(invalid['item'].unique())}. Give scores from 0 to the item's `max_score`, "
            "and leave the field empty where a rater gave none."
        )


def _read_reliability_file(source: Source) -> pd.DataFrame:
    """Read an IEA reliability file, in which a code's first digit is its score.

    Responses that both raters coded as blank are dropped.
    """
    candidates = {name: source.find_column(f"{name[:2]}R{name[2:]}") for name in source.columns}
    column_pairs = {first: second for first, second in candidates.items() if second}
    if not column_pairs:
        raise DataError(
            f"{source.name} needs the columns `item`, `first` and `second`, or the pairs of an IEA "
            "reliability file, such as ME52058 and MER52058."
        )
    first_columns, second_columns = list(column_pairs), list(column_pairs.values())
    wide = read_columns(source, {name: name for name in first_columns + second_columns}, convert_to_codes)
    first_codes, second_codes = wide[first_columns].to_numpy(), wide[second_columns].to_numpy()
    rows, items = np.nonzero(pd.notna(first_codes) & pd.notna(second_codes))
    countries = _read_labels(source, {"row": first_columns[0]}, "IDCNTRY")["country"].to_numpy()
    table = pd.DataFrame(
        {
            "country": countries[rows],
            "item": np.array(first_columns)[items],
            "first_code": first_codes[rows, items],
            "second_code": second_codes[rows, items],
        },
        dtype="str",
    )
    for score_column, code_column in zip(_SCORE_COLUMNS, _CODE_COLUMNS, strict=True):
        invalid_items = table["item"][~table[code_column].str.fullmatch("[1-379][0-9]")].unique()
        if len(invalid_items):
            raise DataError(
                f"{source.name} has codes for {format_list(invalid_items)} that are not the IEA's two-digit "
                "ones. Give the scores in the columns `item`, `first` and `second`."
            )
        table[score_column] = table[code_column].str[0]
    is_answered = (table[_SCORE_COLUMNS] != _NO_RESPONSE).any(axis=1)
    return table[is_answered].replace(
        {column: {_INCORRECT: "0", _NO_RESPONSE: "0"} for column in _SCORE_COLUMNS}
    )


def _read_labels(source: Source, columns: dict[str, str], country_column: str) -> pd.DataFrame:
    """Read `columns` verbatim, and add `country`, which is "all" if `source` has no `country_column`."""
    matched_column = source.find_column(country_column)
    if matched_column:
        return read_columns(source, columns | {"country": matched_column}, convert_to_texts)
    return read_columns(source, columns, convert_to_texts).assign(country="all")
