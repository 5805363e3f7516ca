"""Patterns of dates, times and durations, to match without regard to case.

`dates` converts the dates. The rest are only recognised: the user alone knows the unit that the model needs.
"""

_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s?([ap]m|Z|UTC|[-+]\d\d(:?\d\d)?)?"
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?)\.?"
)
# Between a day and a year, other languages' names that start alike are safe to include.
_ANY_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_YEAR = r"(1[6-9]|2[01])\d\d"
_MONTH_NUMBER = r"(0?[1-9]|1[0-2])"

DATE = "|".join(
    [
        rf"\d{{1,4}}[-/. ](\d\d?|{_ANY_MONTH})[-/. ]\d{{1,4}}",  # 2024-01-02, 2-Jan-24
        rf"{_ANY_MONTH}[-/ ]{_DAY}(, ?|[-/ ])(\d\d|\d{{4}})",  # Jan 2nd, 2024
        rf"{_DAY} ?{_MONTH},? ?(\d\d|\d{{4}})",  # 02jan2024, as Stata and SAS write it
        rf"{_YEAR}{_MONTH}\d\d",  # 2024Jan02
        rf"{_MONTH}([-/ ]'?|, |')({_DAY}|{_YEAR})|{_MONTH}{_YEAR}",  # Jan-24, January 2024
        rf"({_DAY}|{_YEAR})[-/ ]{_MONTH}",  # 2-Jan, 2024 Jan
        r"\d{4}[年년] ?\d\d?[月월]( ?\d\d?[日일])?",
    ]
)
DATE_OR_TIME = rf"({WEEKDAY})?({DATE})((T|:|,? ){_CLOCK}( [a-z]{{3,4}})?( {_YEAR})?)?|{_CLOCK}"

# Months, quarters and weeks: 2024-01, 01/2024, Jan24, 2024m1, 2024-W05, Q1 2024.
MONTH_OF_YEAR = rf"{_YEAR}[-/]{_MONTH_NUMBER}|{_MONTH_NUMBER}[-/]{_YEAR}"
PERIOD = (
    rf"{MONTH_OF_YEAR}|{_MONTH}\d\d|(\d\d|{_YEAR}){_MONTH}"
    rf"|{_YEAR}[- ]?[mqwh]\d\d?|q[1-4][-/ ]?{_YEAR}"
)

# As Python, pandas and spreadsheets write them: `1 day, 2:00:00`, `1 days 02:00:00`, `26:00:00`.
DURATION = r"-?(\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?"
ISO_DURATION = r"-?P(?=T?\d)(\d+Y)?(\d+D)?(T(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?"
# As NumPy writes them.
COUNT_OF_UNITS = r"-?\d+ (year|month|week|day|hour|minute|(milli|micro|nano)?second)s"
