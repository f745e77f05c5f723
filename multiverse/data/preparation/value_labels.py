"""Interpretation of value labels: which codes are missing, and the score of the others."""

import re
from functools import cache

from multiverse.data.formats.source import USER_MISSING, Labels

UNSPECIFIED_MISSING = "missing"
# Matched against a whole label stripped of non-letters: "11 - Partial credit" is `partialcredit`.
_MISSING_PATTERNS = {
    "not_reached": r"(notreached|unreached)(defaultduringdataprocessing)?|notreachednotattempted",
    "not_administered": (
        r"notadmin(istered)?((or)?missingbydesign)?|missingbydesign|(logically)?notapplicable|na|validskip"
        r"|nodatacbaonly"
    ),
    "omitted": (
        r"(omitted|noresponse|(presentedbut)?notanswered)((or)?invalid)?"
        r"|(omitted|missing)blankonly|blank(omitted|missing|miss)"
    ),
    "invalid": r"invalid(response)?|mr|multipleresponses?|uninterpretable",
    UNSPECIFIED_MISSING: r"missing",
}
# In ascending order of credit. PIRLS grades comprehension, or calls a one-point response acceptable.
_CREDIT_PATTERNS = {
    "no credit": r"(code)?(nocredit|incorrect(response)?|wrong)|nocomprehension|unacceptable(response)?",
    "minimal credit": r"minimal(credit|comprehension)|minimallycorrect(response)?",
    "partial credit": r"(code)?(partialcredit|partiallycorrect(response)?)|partialcomprehension",
    "almost full credit": r"almost(fullcredit|correct(response)?)|satisfactorycomprehension",
    "full credit": (
        r"(code)?(fullcredit|(fully)?correct(response)?)"
        r"|completecomprehension|acceptable(response)?"
    ),
    "extended credit": r"extensivecomprehension",
}


@cache
def classify_label(label: str) -> str | None:
    """Return the kind of missing response or the credit level that `label` names, or None."""
    if label.endswith((USER_MISSING, f"({USER_MISSING})")):
        return UNSPECIFIED_MISSING
    letters = re.sub("[^a-z]", "", label.casefold())
    patterns = _MISSING_PATTERNS | _CREDIT_PATTERNS
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, letters)), None)


def find_missing_codes(labels: Labels) -> dict[str, str]:
    """Return the kind of each missing code: a key of the spec's `codes`, or `UNSPECIFIED_MISSING`.

    PISA's bare label "Missing" means omitted. It is interpreted so only if another label means not
    administered, and never for the empty value. A starred label is an answer, whatever its text.
    """
    label_kinds = {code: classify_label(label) for code, label in labels.items() if not _is_starred(label)}
    kinds = {code: str(kind) for code, kind in label_kinds.items() if kind in _MISSING_PATTERNS}
    if kinds.get("") == UNSPECIFIED_MISSING:
        del kinds[""]
    if "not_administered" in kinds.values():
        kinds |= {
            code: "omitted"
            for code, kind in kinds.items()
            if kind == UNSPECIFIED_MISSING and USER_MISSING not in labels[code]
        }
    return kinds


def find_inferred_missing_labels(labels: Labels) -> dict[str, str]:
    """Return the labels for which `find_missing_codes` infers a kind that they do not state."""
    missing_kinds = find_missing_codes(labels)
    return {
        code: labels[code] for code, kind in missing_kinds.items() if kind != classify_label(labels[code])
    }


def get_response_labels(labels: Labels) -> dict[str, str]:
    """Return the labels of the non-missing codes."""
    missing = find_missing_codes(labels)
    return {code: label for code, label in labels.items() if code and code not in missing}


def _is_starred(label: str) -> bool:
    return label.rstrip().endswith("*")


def has_starred_key(labels: Labels) -> bool:
    """Return whether a label marks the correct option with a trailing `*`."""
    return any(map(_is_starred, labels.values()))


def get_option_labels(labels: Labels) -> dict[str, str]:
    """Return the labels of the answer options of a multiple-choice item.

    Options have consecutive codes and, if the first two are lettered, lettered labels. Any other label is
    probably a missing code in unknown words. It is no option, so its code is rejected unless declared.
    """
    response_labels = get_response_labels(labels)
    lettered_labels = {
        code: label for code, label in response_labels.items() if re.fullmatch(r"\s*[A-Za-z]\s*\*?\s*", label)
    }
    if len(lettered_labels) > 1 and has_starred_key(lettered_labels) == has_starred_key(response_labels):
        return lettered_labels
    if not all(code.removeprefix("-").isdecimal() for code in response_labels):
        return response_labels
    key_codes = [int(code) for code, label in response_labels.items() if _is_starred(label)]
    low, high = min(key_codes, default=1), max(key_codes, default=1)
    while low > 0 and str(low - 1) in response_labels:
        low -= 1
    while str(high + 1) in response_labels:
        high += 1
    options = {code: label for code, label in response_labels.items() if low <= int(code) <= high}
    return options if len(options) > 1 else response_labels


def infer_scores(labels: Labels, max_score: int = 0) -> dict[str, int]:
    """Return each code's score from a starred key or from credit labels; empty if the labels have neither.

    Scores number the credit levels that the item has, so full credit is 1 unless there is partial credit.
    `max_score` is the item's declared maximum, or 0.
    """
    response_labels = get_response_labels(labels)
    if has_starred_key(response_labels):
        return {code: int(_is_starred(label)) for code, label in get_option_labels(labels).items()}
    kinds = {code: classify_label(label) for code, label in response_labels.items()}
    levels = [level for level in _CREDIT_PATTERNS if level in kinds.values()]
    if None in kinds.values() or len(levels) < 2 or levels[0] != "no credit":
        return {}
    scores = {code: levels.index(str(kind)) for code, kind in kinds.items()}
    return _split_partial_credit(scores, response_labels, max_score) or scores


def _split_partial_credit(scores: dict[str, int], labels: Labels, max_score: int) -> dict[str, int]:
    """Return the scores that the codes state, if several partial scores share one label; else empty.

    In two-digit codes the first digit is the score. The codes 0 to k are the scores if k is the declared
    `max_score`, or in the IEA's wording ("partially correct"). Under PISA's "partial credit" they may count
    correct parts instead, of which several give one score.
    """
    if not all(code.isdecimal() for code in scores):
        return {}
    credited_codes = [code for code, score in scores.items() if score]
    if all(len(code) == 2 for code in credited_codes):
        stated_scores = {code: int(code[0]) if score else 0 for code, score in scores.items()}
    elif len(credited_codes) == len(scores) - 1 and (
        max_score == len(credited_codes) or not any("credit" in label.casefold() for label in labels.values())
    ):
        stated_scores = {code: int(code) for code in scores}
    else:
        return {}
    stated_max, label_max = max(stated_scores.values()), max(scores.values())
    score_pairs = sorted({(stated_scores[code], score) for code, score in scores.items()})
    label_scores = [score for _, score in score_pairs]
    is_consistent = (
        [stated_score for stated_score, _ in score_pairs] == list(range(stated_max + 1))
        and label_scores == sorted(label_scores)
        and label_scores.count(label_max) == 1
    )
    return stated_scores if is_consistent and max_score in (0, stated_max) else {}
