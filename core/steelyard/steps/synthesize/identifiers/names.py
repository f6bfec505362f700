"""What a column's name, or the spelling of its cells, says that it holds."""

import re

import pandas as pd

from steelyard.steps.synthesize.dates import is_dated
from steelyard.tables.dates import LOOKS_LIKE
from steelyard.tables.levels import label_of

_UNIT = (
    r"(hh|hhld|household|pers|person|indiv|individual|fam|family|case|resp|respondent|record|"
    r"subject|patient|participant|customer|user|member|employee|student|serial)"
)
_SURELY = rf"({_UNIT} ?)?(id|uuid|guid)|ssn|serial ?no|seqn"


def _with_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"(.* )?({words})s?\d*( .*)?")


SURELY_ID = re.compile(_SURELY)
LIKELY_ID = re.compile(
    rf"{_SURELY}|(.* )?([hpu]?id|key|ref|reference|{_UNIT} ?(id|no|nr|num|number|code))( \d+)?|"
    rf"id .*|{_UNIT}|id{_UNIT}|mrn|pidp|hidp|hhidpn|lfdnr"
)
MAYBE_ID = re.compile(r"(.* )?(code|no|nr|num|number|index|(tele)?phone|mobile|account)|unnamed 0")
CODES = re.compile(r"(.* )?((zip|post|postal)?code|zip|id)")
CLASSIFICATION = re.compile(
    "(census )?tract|zone|municipality|commune|town|county|district|region|state|country|"
    "occupation|industry|diagnosis"
)
SURVEY_WEIGHT = re.compile(
    r"(.* )?([a-z]{0,5}wgt[a-z]?|(pw|[pf]weight)|(fin|final|per|hh|samp) ?wt|"
    r"(survey|sample|sampling|final|person|household) ?weight)( ?\d+)?"
)
AMOUNT = _with_word(
    r"\w*income|wage|salary|pay|earning|wealth|saving|rent|price|cost|spend|amount|benefit|"
    "pension|tax|debt|weight|height|bmi"
)
TIME = _with_word("wave|round|period|time|day|week|month|quarter|year|age")
SHARED = _with_word(
    "municipality|commune|town|city|county|district|region|state|country|tract|zone|area|zip|"
    "postcode|occupation|job|industry|diagnosis"
)
INBORN = _with_word("sex|gender|birth|born|dob|yob")
_PERSONAL = re.compile(
    rf"(({_UNIT}|first|last|middle|full|given|maiden|nick|sur|fore|vor|nach|f|l) ?)*name|"
    r"(.* )?(surname|e ?mail|(tele|cell)?phone|tel|mobile|fax|address|street|ssn|iban|passport)"
    r"( ?(no|nr|number|address|line))?( ?\d)?"
)
_CONTACT = re.compile(
    r"[^@]+@[^@\s]+\.\w\w+>?|[A-Z]{2}\d\d( ?[A-Z\d]){11,30}|"  # e-mail, IBAN
    r"(?=(\D*\d){7})("  # a telephone number, spelled as no amount or padded code is
    r"\+\d{10,15}|(\+|\(\+?|0)\d+\)?([ /-]+\(?\d+\)?)+|0\d(\.\d\d){4}|(\d{2,5} ){1,3}\d{4,}|"
    r"(1-)?\d{3}[.-]\d{2,3}[.-]\d{4})( ?(x|ext\.?) ?\d+)?"
)
_SAMPLE, _ANSWERS = 2000, 7


def named(kind: re.Pattern[str], name: str) -> bool:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return bool(kind.fullmatch(" ".join(words)))


def _sample(series: pd.Series) -> list[str]:
    cells = series.dropna()
    return [label_of(cell) for cell in cells.iloc[:: len(cells) // _SAMPLE + 1].unique().tolist()]


def holds_contacts(series: pd.Series) -> bool:
    """Whether many of its values are e-mail addresses, telephone numbers or IBANs."""
    if series.dtype.kind in "fiub" or is_dated(series):
        return False
    labels = [label[:100] for label in _sample(series)]
    found = sum(bool(_CONTACT.fullmatch(s)) and not LOOKS_LIKE.fullmatch(s) for s in labels)
    return 3 * found > len(labels)


def holds_personal_details(name: str, series: pd.Series) -> bool:
    """Whether it is named like `surname` or `phone`, and is no answer or amount about one."""
    if not named(_PERSONAL, name):
        return False
    return sum(not re.fullmatch(r"-?\d{1,4}(\.\d+)?", s) for s in _sample(series)) > _ANSWERS
