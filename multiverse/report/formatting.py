"""Formatting of numbers, statistics and cycles for the HTML page, the figures and the terminal."""

from collections.abc import Iterable

from multiverse.spec.requests import StatisticRequest

SCHEME_NAMES = {
    "equal": "Equal by option",
    "declared": "Declared",
    "aic": "AIC",
    "bic": "BIC",
    "stacking": "Stacking",
    "custom": "Custom",
}


def format_count(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_country_count(count: int) -> str:
    return format_count(count, "country", "countries")


def format_percent(share: float) -> str:
    """Format `share` as a percentage; only exact 0 and 1 are shown as 0% and 100%."""
    if 1e-12 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"


def format_signed(value: float) -> str:
    return f"{value:+.1f}".replace("-", "\N{MINUS SIGN}")


def join_names(names: Iterable[str], max_count: int = 8, conjunction: str = "and") -> str:
    """Format `names` as `A, B and C`; those after `max_count` are replaced by their count."""
    texts = list(names)
    if len(texts) > max_count + 1:
        texts[max_count:] = [f"{len(texts) - max_count:,} others"]
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def format_statistic(statistic: StatisticRequest) -> str:
    return statistic.definition.label


def get_unit_label(statistic: StatisticRequest) -> str:
    return statistic.definition.unit_label


def format_period(period: tuple[str, ...]) -> str:
    """Format `period` as `2023` or `2013 to 2023`. The implicit cycle `all` gives an empty string."""
    if period == ("all",):
        return ""
    # Short names get a prefix, because "from 1 to 3" would read as a change in value.
    names = [f"cycle {name}" if len(name) < 3 else name for name in period]
    return " to ".join(names)


def format_period_clause(period: tuple[str, ...]) -> str:
    """Format `period` as ` in 2023`, ` from 2013 to 2023`, or an empty string."""
    name = format_period(period)
    return name and f" {'in' if len(period) == 1 else 'from'} {name}"
