"""The conventions of OECD and IEA files: file names, columns, missing codes and survey designs."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from multiverse.data.presets.background_variables import (
    ICILS_VARIABLES,
    IEA_VARIABLES,
    PIAAC_VARIABLES,
    PISA2000_VARIABLES,
    PISA2015_VARIABLES,
    PresetVariables,
)
from multiverse.data.presets.icils_items import detect_icils_items
from multiverse.data.presets.iea_items import detect_pirls_items, detect_timss_items
from multiverse.data.presets.piaac_items import detect_piaac_items
from multiverse.data.presets.pisa_items import detect_pisa2000_items, detect_pisa2015_items
from multiverse.data.presets.variables import FileVariable, ItemDetections
from multiverse.spec.schema.data import Codes, CycleSpec, ReplicateSpec


@dataclass(frozen=True)
class RequiredValue:
    """The value of `column` in the rows that a preset keeps, by `code` or, if converted, by `label`.

    `limits_official_sample` is false if the other rows have official results too.
    """

    column: str
    code: str
    label: str
    limits_official_sample: bool = True


@dataclass(frozen=True)
class Preset:
    """The conventions of one study's official files.

    `domains` maps a domain to the regular expression that matches the start of its item-like columns, and to
    the glob pattern of its plausible values. `plausible_value_name` matches those of all scales and
    subscales. Of the alternatives in `country` and `keys`, the first that the files have is used.
    `student` lists the id columns of exported scores, and `background` the columns of the named variables.
    `signature` lists the columns that identify such a file. `file_name_pattern` captures the code in an
    official file name that `years` maps to the cycle. `required_values` is keyed by domain.
    `adaptive_years` are the cycles whose tests route students by their responses. The official errors of
    `half_jackknife_years` use one replicate per zone, and the sampling variance of the first plausible value.
    """

    title: str
    domains: Mapping[str, tuple[str, str]]
    plausible_value_name: str
    country: tuple[str, ...]
    school: str | None
    weight: str
    replicates: ReplicateSpec
    codes: Codes
    keys: tuple[tuple[str, ...], ...]
    student: tuple[str, ...]
    background: PresetVariables
    signature: tuple[str, ...]
    detect_items: Callable[[Sequence[FileVariable], CycleSpec], ItemDetections]
    file_name_pattern: str
    years: Mapping[str, str]
    required_values: Mapping[str, RequiredValue] = field(default_factory=dict)
    adaptive_years: tuple[str, ...] = ()
    half_jackknife_years: tuple[str, ...] = ()

    def is_adaptive(self, year: str | None) -> bool:
        """Return whether the test of `year` is adaptive. Any value is if the tests of all cycles are."""
        return year in self.adaptive_years or set(self.adaptive_years) == set(self.years.values())

    def parse_cycle_year(self, file_name: str) -> str | None:
        match = re.search(rf"(?<![a-z0-9]){self.file_name_pattern}(?![a-z0-9])", file_name.casefold())
        return self.years.get(match[1]) if match else None


def _number_years(*years: int, first: int = 1, prefix: str = "") -> dict[str, str]:
    return {f"{prefix}{number}": str(year) for number, year in enumerate(years, first)}


def _build_pisa_domains(item_pattern: str) -> dict[str, tuple[str, str]]:
    """Return PISA's domains; `item_pattern` has `{}` for the domain's letter."""
    return {
        domain: (item_pattern.replace("{}", code[0]), f"PV*{code}")
        for domain, code in {"reading": "READ", "mathematics": "MATH", "science": "SCIE"}.items()
    }


_PISA_PLAUSIBLE_VALUE = r"PV\d+[A-Z]\w*"
_TIMSS_YEARS = (1995, 1999, 2003, 2007, 2011, 2015, 2019, 2023)
_IEA_DESIGN: dict[str, Any] = {
    "country": ("CTY", "IDCNTRY"),
    "school": "IDSCHOOL",
    "weight": "TOTWGT",
    "replicates": ReplicateSpec(method="jk2", zone="JKZONE", indicator="JKREP", full=True),
    "codes": Codes(omitted=("9", "99"), not_reached=("6", "96"), not_administered=("8", "98")),
    "keys": (("IDCNTRY", "IDSTUD"),),
    "student": ("IDSTUD",),
    "background": IEA_VARIABLES,
    "plausible_value_name": r"[AB]S[MSRE][A-Z]{3}0\d",
}

PRESETS = {
    "pisa2000": Preset(
        title="PISA",
        domains=_build_pisa_domains(r"P?{}\d\d[0-9A-Z][QR]"),
        plausible_value_name=_PISA_PLAUSIBLE_VALUE,
        country=("CNT", "COUNTRY"),
        school="SCHOOLID",
        weight="W_FSTUWT",
        replicates=ReplicateSpec(method="fay", columns=("W_FSTR[0-9]*",)),
        # No rule for 8: it is invalid in the raw files and not reached in the scored ones.
        codes=Codes(omitted=("9",), not_reached=("r",), not_administered=("7", "n")),
        keys=(("CNT", "SCHOOLID", "STIDSTD"), ("COUNTRY", "SCHOOLID", "STIDSTD")),
        student=("SCHOOLID", "STIDSTD"),
        background=PISA2000_VARIABLES,
        signature=("STIDSTD", "SUBNATIO"),
        detect_items=detect_pisa2000_items,
        file_name_pattern=r"int_?(?:cogn?|st[uq][di]?)(\d\d|_2003|)",
        years={"": "2000", "_2003": "2003", "06": "2006", "09": "2009", "12": "2012"},
    ),
    "pisa2015": Preset(
        title="PISA",
        domains=_build_pisa_domains(r"[CDP]?{}[A-Z]?\d\d[0-9A-Z]Q"),
        plausible_value_name=_PISA_PLAUSIBLE_VALUE,
        country=("CNT",),
        school="CNTSCHID",
        weight="W_FSTUWT",
        replicates=ReplicateSpec(method="fay", columns=("W_FSTURWT*",)),
        codes=Codes(
            omitted=("9", "99", ".M"),
            not_reached=("6", "96", ".R"),
            not_administered=("5", "95", ".V", "7", "97", ".N"),
            invalid=("8", "98", ".I"),
        ),
        keys=(("CNTSTUID",),),
        student=("CNTSTUID",),
        background=PISA2015_VARIABLES,
        signature=("CNTSTUID",),
        detect_items=detect_pisa2015_items,
        file_name_pattern=r"cy0?(\d)(?:ms[a-z]?)?",
        years=_number_years(2015, 2018, 2022, 2025, first=6),
        adaptive_years=("2018", "2022", "2025"),
        required_values=dict.fromkeys(
            ("reading", "mathematics", "science"),
            RequiredValue("ADMINMODE", "2", "Computer", limits_official_sample=False),
        ),
    ),
    "timss": Preset(
        title="TIMSS",
        domains={"mathematics": (r"M[A-Z0-9]\d", "[AB]SMMAT0?"), "science": (r"S[A-Z0-9]\d", "[AB]SSSCI0?")},
        signature=("IDSTUD", "JKZONE", "[AB]SMMAT01"),
        detect_items=detect_timss_items,
        # Grade, kind of file, country, sample and cycle. The samples are main (m), bridge (b), with
        # problem-solving tasks (z) and Numeracy (n1); b1 is the joint database with PIRLS 2011.
        file_name_pattern=r"[ab][a-z]{2}\w{3}([mbzn]\d)",
        years=_number_years(*_TIMSS_YEARS, prefix="m")
        | _number_years(*_TIMSS_YEARS[3:], first=4, prefix="b")
        | {"z7": "2019", "b1": "2011", "n1": "2015"},
        half_jackknife_years=("1995", "1999", "2003", "2007", "2011"),
        **_IEA_DESIGN,
    ),
    "pirls": Preset(
        title="PIRLS",
        domains={"reading": (r"[RLE][A-Z0-9]\d|[RE]\w(CR|MC)", "ASRREA0?")},
        signature=("IDSTUD", "JKZONE", "ASRREA01"),
        detect_items=detect_pirls_items,
        # The samples are main (r), bridge (a5), Literacy (l1), ePIRLS (e1) and joint with TIMSS (b1).
        file_name_pattern=r"a[a-z]{2}\w{3}([raleb]\d)",
        years=_number_years(2001, 2006, 2011, 2016, 2021, prefix="r")
        | {"a5": "2021", "l1": "2016", "e1": "2016", "b1": "2011"},
        half_jackknife_years=("2001", "2006", "2011"),
        **_IEA_DESIGN,
    ),
    "icils": Preset(
        title="ICILS",
        domains={"computer-literacy": (r"[CT]\d[A-Z]\d", "PV?CIL")},
        plausible_value_name=r"PV\d[A-Z]+",
        country=("CNTRY", "IDCNTRY"),
        school="IDSCHOOL",
        weight="TOTWGTS",
        replicates=ReplicateSpec(method="jk2", zone="JKZONES", indicator="JKREPS"),
        codes=Codes(omitted=("9", "99"), not_reached=("7", "97"), not_administered=("8", "98")),
        keys=(("IDCNTRY", "IDSTUD"),),
        student=("IDSTUD",),
        background=ICILS_VARIABLES,
        signature=("IDCNTRY", "JKZONES", "PV1CIL"),
        detect_items=detect_icils_items,
        file_name_pattern=r"b[a-z]{2}\w{3}i(\d)",
        years=_number_years(2013, 2018, 2023),
    ),
    "piaac": Preset(
        title="PIAAC",
        domains={
            "literacy": (r"[A-Z][39]\d\d\w{4}", "PVLIT*"),
            "numeracy": (r"[A-Z]6\d\d\w{4}", "PVNUM*"),
            "problem-solving": (r"U\d\d[A-Z]\d", "PVPSL*"),
        },
        plausible_value_name=r"PV[A-Z]{3}\d+",
        country=("CNTRYID",),
        school=None,
        weight="SPFWT0",
        replicates=ReplicateSpec(
            method="by-country",
            columns=("SPFWT[1-9]*",),
            method_column="VEMETHOD",
            factor_column="VEFAYFAC",
            count_column="VENREPS",
        ),
        codes=Codes(not_reached=("9", "N", ".N"), not_administered=("V", ".V")),
        keys=(("CNTRYID", "SEQID"),),
        student=("SEQID",),
        background=PIAAC_VARIABLES,
        signature=("CNTRYID", "SPFWT0", "PVLIT1"),
        detect_items=detect_piaac_items,
        file_name_pattern=r"prg\w{3}p(\d)",
        years=_number_years(2012, 2023),
        adaptive_years=("2012", "2023"),
        # The others have a weight but no responses, and are outside the official estimates.
        required_values={
            "literacy": RequiredValue("LITSTATUS", "1", "Has PV"),
            "numeracy": RequiredValue("NUMSTATUS", "1", "Has PV"),
            "problem-solving": RequiredValue("PSLSTATUS", "1", "Has PV"),
        },
    ),
}
