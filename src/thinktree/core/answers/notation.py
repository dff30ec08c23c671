"""LaTeX and typography as plain text, and numbers as each language writes them."""

import re
import unicodedata
from fractions import Fraction

from thinktree.core.text import without_bold

_DIGITS = (
    r"\d{1,3}(?:,\d{2,3}){0,20},\d{3}(?!\d)(?:\.\d{1,60})?"  # 1,234.5 and India's 1,23,456
    r"|\d{1,3}(?:[.' ]\d{3}){1,20},\d{1,2}(?!\d)|\d{1,3}(?:\.\d{3}){2,20}(?!\d)"
    r"|\d{1,3}(?:[' ]\d{3}){1,20}(?![\d/])(?:\.\d{1,60})?"
    r"|\d{1,60},\d{1,60}(?![,.]?\d)|\d{1,60}(?:\.\d{1,60})?(?:e[-+]?\d\d?(?!\d))?|\.\d{1,60}"
)
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "万": 10**4, "亿": 10**8, "億": 10**8}
NUMBER = re.compile(
    r"(?<![A-Za-z\d_.])(?P<sign>-?)[$€£¥₹]?(?P<inner>-?)(?:(?P<whole>\d{1,9}) (?=\d{1,9}/\d))?"
    rf"(?P<digits>{_DIGITS})(?: ?/ ?(?P<below>[1-9]\d{{0,59}})(?!\.\d))?(?!\d)(?: ?(?P<scale>{'|'.join(_SCALES)}))?"
)
_ENGLISH = re.compile(r"\b(?:the|is|are|what|how|which|of|and|find|compute)\b", re.IGNORECASE)
_TYPOGRAPHY = str.maketrans({"−": "-", "–": "-", "⁄": "/", "×": "*", "·": "*", "⋅": "*", "÷": "/", "’": "'", "٫": "."})
_LATEX = [
    (r"\\(?:left|right|[bB]igg?|displaystyle)(?![a-z])|(?<!\\)\\[()\[\]!]|\\(?=[$%#&])", ""),
    (r"\{,\}|,\\!|(?<=\d),\s?\\!\s?", ","),
    (r"(?<!\\)\\(?:[,;: ]|q?quad)|~", " "),
    (r"\\(?:text|math|textbf|mathbf|textit|mathrm|textrm|mbox|operatorname)\s?\{([^{}]{0,400})\}", r" \1"),
    (r"\^\s?\{?\\circ\}?|\\degree", "°"),
    (r"\\[dt]frac", r"\\frac"),
    (r"\\frac ?(\d|\{[^{}]{0,60}\}) ?(\d)", lambda m: f"\\frac{{{m[1].strip('{}')}}}{{{m[2]}}}"),
    (r"\\frac ?(\d)(?=\{)", r"\\frac{\1}"),
    (r"\A\s*(-?\$?\d{0,9}) ?\\frac\{(-?\d+)\}\{(\d+)\}(?=%|°|\s*\Z|\s+[A-Za-z]{2})", lambda m: _fraction(*m.groups())),
    (r"\\times|\\cdot", "*"),
]


def _fraction(whole: str, above: str, below: str) -> str:
    return f"{whole}{' ' * whole[-1:].isdigit()}{above}/{below}"


def plain(text: str) -> str:
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", without_bold(text))
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", r"^{\g<0>}", text)
    text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = re.sub(r"\$\$?([^$\n]{1,400}?)\$\$?(?!\d)", r"\1", text) if "\\$" not in text else text
    if "\\" in text or "{" in text:
        text = re.sub(r"\A\s*\$(.*)\$\s*\Z", r"\1", text).replace(",\\!", ",")
        for pattern, replacement in _LATEX:
            text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return re.sub(r"[ \t]+", " ", text).strip()


def in_english(problem: str) -> bool:
    return bool(_ENGLISH.search(problem[:2000])) or not re.search(r"[^\W\d]{4}", problem[:2000])


def values(number: re.Match[str], english: bool = True) -> set[Fraction]:
    """What a match of `NUMBER` may mean. Outside English, 1.500 and 1,500 may each be large or small."""
    digits = re.sub("[' ]", "", number["digits"])
    point, comma = digits.replace(",", ""), digits.replace(".", "").replace(",", ".")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits):
        readings = [point] if english else [point, comma]
    else:
        by_comma = digits.count(".") > 1 or (digits.count(",") == 1 and digits.rfind(",") > digits.rfind("."))
        readings = [comma if by_comma else point]
    scale = _SCALES.get(number["scale"], 1) * (-1 if number["sign"] or number["inner"] else 1)
    return {(int(number["whole"] or 0) + Fraction(each) / int(number["below"] or 1)) * scale for each in readings}
