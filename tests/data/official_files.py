"""Writers of small SPSS files in the layouts that the OECD and the IEA publish."""

import numpy as np
import pandas as pd
import pyreadstat

from tests.data.study_factory import repeat_values

STUDENT_COUNT = 40
IEA_CHOICE_LABELS = {1: "A", 2: "B*", 3: "C", 4: "D", 6: "Not reached", 9: "Omitted or invalid"}
IEA_CONSTRUCTED_LABELS = {
    10: "Partially correct response",
    20: "Correct response",
    79: "Incorrect response",
    96: "Not reached",
    99: "Omitted or invalid",
}
PISA_SCORED_LABELS = {
    0: "No credit",
    1: "Full credit",
    6: "Not Reached",
    7: "Not Applicable",
    8: "Invalid",
    9: "No Response",
}
PISA_CODED_LABELS = {1: "0 - No credit", 2: "1 - Full credit", 6: "Not Reached", 9: "No Response"}


def write_spss_file(path, design, items, descriptions=None):
    """Write a .sav file in which each item cycles through its labelled codes."""
    columns = {name: repeat_values(list(labels), STUDENT_COUNT) for name, labels in items.items()}
    frame = pd.DataFrame(design | columns)
    pyreadstat.write_sav(frame, path, variable_value_labels=items or None, column_labels=descriptions)
    return path


def make_iea_design(country, plausible_value):
    student = np.arange(STUDENT_COUNT)
    return {
        "IDCNTRY": country,
        "IDSCHOOL": student // 4,
        "IDSTUD": student,
        "TOTWGT": student + 1.5,
        "JKZONE": student // 8 + 1,
        "JKREP": student // 4 % 2,
        plausible_value: 400.0 + 5 * student,
    }


def write_timss_file(path, country=40):
    items = dict.fromkeys(
        ["ME72001", "ME72055A", "ME72055B", "MQ72D02A", "SE72001", "SE72002"], IEA_CHOICE_LABELS
    )
    items |= dict.fromkeys(["ME72055", "ME72106A", "ME72106B"], IEA_CONSTRUCTED_LABELS) | {
        "ME82NUM": {0: "No", 1: "Yes"}
    }
    return write_spss_file(
        path, make_iea_design(country, "BSMMAT01"), items, {"MQ72D02A": "Leg height (EXCLUDED)"}
    )


def write_pirls_file(path):
    items = {
        "R011F01M": IEA_CHOICE_LABELS,
        "R011F06C": IEA_CONSTRUCTED_LABELS,
        "RE41H02": IEA_CONSTRUCTED_LABELS,
        "RE41H02A": IEA_CHOICE_LABELS,
    }
    return write_spss_file(path, make_iea_design(40, "ASRREA01"), items)


def write_pisa2022_files(directory):
    student = np.arange(STUDENT_COUNT)
    design = {"CNT": "NOR", "CNTSCHID": 57800000 + student // 4, "CNTSTUID": 57800000 + student}
    items = dict.fromkeys(["CM033Q01S", "CMA101Q01S", "PM033Q01S", "CR055Q01S"], PISA_SCORED_LABELS)
    items |= {"DM155Q02C": PISA_CODED_LABELS, "DM033Q01R": IEA_CHOICE_LABELS, "CM033Q01TT": {5000: "ms"}}
    weights = {"W_FSTUWT": 2.0, "PV1MATH": 400.0 + 5 * student}
    weights |= {
        f"W_FSTURWT{replicate + 1}": 1.0 + 2 * ((student // 4 + replicate) % 2) for replicate in range(4)
    }
    return (
        write_spss_file(
            directory / "CY08MSP_STU_COG.SAV", design | {"ADMINMODE": [2] * 30 + [1] * 10}, items
        ),
        write_spss_file(directory / "CY08MSP_STU_QQQ.SAV", design | weights, {}),
    )


def write_pisa2006_files(directory):
    labels = "'1' 'No credit' '2' 'Full credit' '3' 'No credit'"
    labels += " '7' 'N/A' '8' 'M/R' '9' 'Missing' 'r' 'Not reached'"
    keys = "SUBNATIO 1-1 CNT 2-4 (A) SCHOOLID 5-6 (A) STIDSTD 7-9 (A)"
    (directory / "PISA2006_SPSS_cognitive_item.sps").write_text(
        f"data list file='INT_Cogn06_T_Dec07.txt' / {keys} S114Q03T S131Q02 S408QNA S114R03 10-13 (A).\n"
        f"val lab S114Q03T to S114R03 {labels}."
    )
    (directory / "PISA2006_SPSS_student.sps").write_text(
        f"data list file='INT_Stu06_Dec07.txt' / {keys} PV1SCIE 10-12 W_FSTUWT 13 W_FSTR1 TO W_FSTR2 14-15."
    )
    ids = [f"0URY{student // 4:02}{student:03}" for student in range(STUDENT_COUNT)]
    answers = repeat_values(["1211", "2111", "3r11", "8911"])
    (directory / "INT_Cogn06_T_Dec07.txt").write_text("\n".join(map(str.__add__, ids, answers, strict=False)))
    (directory / "INT_Stu06_Dec07.txt").write_text(
        "\n".join(map(str.__add__, ids, repeat_values(["450213", "550231"]), strict=False))
    )
