"""The function `date`, whose formats are those of Day.js."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from toolpane.automations.errors import Fault
from toolpane.automations.language.values import MISSING, NUMBERS, absent, primitive, to_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_PARTIAL = re.compile(r"[0-9]{4}(-[0-9]{2})?")
_LOCALIZED = re.compile(r"\[[^\[\]]*]|LTS?|L{1,4}|l{1,4}")
_TOKEN = re.compile(r"\[([^\[\]]*)]|YYYY|YY|M{1,4}|DD?|d{1,4}|HH?|hh?|mm?|ss?|SSS|ZZ?|[aAQXx]")


class _Language(Struct, frozen=True):
    months: str
    short_months: str
    days: str
    short_days: str
    # What LT, LTS, L, LL, LLL and LLLL stand for.
    formats: str


_LANGUAGES = {
    "en": _Language(
        "January February March April May June July August September October November December",
        "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
        "Sunday Monday Tuesday Wednesday Thursday Friday Saturday",
        "Sun Mon Tue Wed Thu Fri Sat",
        "h:mm A|h:mm:ss A|MM/DD/YYYY|MMMM D, YYYY|MMMM D, YYYY h:mm A|dddd, MMMM D, YYYY h:mm A",
    ),
    "fr": _Language(
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc.",
        "dimanche lundi mardi mercredi jeudi vendredi samedi",
        "dim. lun. mar. mer. jeu. ven. sam.",
        "HH:mm|HH:mm:ss|DD/MM/YYYY|D MMMM YYYY|D MMMM YYYY HH:mm|dddd D MMMM YYYY HH:mm",
    ),
    "de": _Language(
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "Jan. Feb. März Apr. Mai Juni Juli Aug. Sept. Okt. Nov. Dez.",
        "Sonntag Montag Dienstag Mittwoch Donnerstag Freitag Samstag",
        "So. Mo. Di. Mi. Do. Fr. Sa.",
        "HH:mm|HH:mm:ss|DD.MM.YYYY|D. MMMM YYYY|D. MMMM YYYY HH:mm|dddd, D. MMMM YYYY HH:mm",
    ),
    "es": _Language(
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "ene feb mar abr may jun jul ago sep oct nov dic",
        "domingo lunes martes miércoles jueves viernes sábado",
        "dom. lun. mar. mié. jue. vie. sáb.",
        "H:mm|H:mm:ss|DD/MM/YYYY|D [de] MMMM [de] YYYY|D [de] MMMM [de] YYYY H:mm|dddd, D [de] MMMM [de] YYYY H:mm",
    ),
}


def now() -> str:
    return _iso(datetime.now(UTC))


def date(value: Any = ..., layout: Any = MISSING, language: Any = MISSING, zone: Any = MISSING) -> Any:
    moment = _parse(now() if value is ... else value)
    if absent(layout):
        return MISSING if moment is None else _parts(moment)
    if moment is None:
        return "Invalid Date"
    code = to_text(language).lower() or "en"
    if code not in _LANGUAGES:
        raise Fault(f"`date` has no language `{code[:20]}`; use one of {', '.join(_LANGUAGES)}")
    return _format(_in_zone(moment, to_text(zone)), to_text(layout), _LANGUAGES[code])


def _parse(value: Any) -> datetime | None:
    value = primitive(value)
    try:
        if type(value) in NUMBERS:
            return _EPOCH + timedelta(milliseconds=int(value))
        moment = _parse_text(value.strip()) if type(value) is str else None
        return moment and moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        return None


def _parse_text(text: str) -> datetime:
    if text[:4].isdigit():
        return datetime.fromisoformat((text + "-01-01")[:10] if _PARTIAL.fullmatch(text) else text)
    from email.utils import parsedate_to_datetime  # Slow to import, and only HTTP's dates need it.

    return parsedate_to_datetime(text)


def _in_zone(moment: datetime, zone: str) -> datetime:
    from zoneinfo import ZoneInfo

    try:
        return moment.astimezone(ZoneInfo(zone)) if zone else moment
    except (KeyError, ValueError, OSError, OverflowError):
        raise Fault(f"`date` cannot use the time zone `{zone[:50]}`; name one like `Europe/Paris`") from None


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _milliseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def _parts(moment: datetime) -> dict[str, Any]:
    parts = {name: getattr(moment, name) for name in ("year", "month", "hour", "minute", "second")}
    day = moment.isoweekday() % 7
    return parts | {"date": moment.day, "day": day, "ts": _milliseconds(moment), "iso": _iso(moment)}


def _format(moment: datetime, layout: str, language: _Language) -> str:
    formats = dict(zip(["LT", "LTS", "L", "LL", "LLL", "LLLL"], language.formats.split("|"), strict=True))
    for name in ("L", "LL", "LLL", "LLLL"):
        formats[name.lower()] = re.sub("MMMM|MM|DD|dddd", lambda token: token[0][1:], formats[name])
    layout = _LOCALIZED.sub(lambda token: formats.get(token[0], token[0]), layout)
    tokens = _tokens(moment, language)
    return _TOKEN.sub(lambda token: str(tokens.get(token[0], token[1])), layout)


def _tokens(moment: datetime, language: _Language) -> dict[str, Any]:
    month, day, offset = moment.month - 1, moment.isoweekday() % 7, moment.strftime("%z")
    numbers = {"M": moment.month, "D": moment.day, "H": moment.hour, "h": moment.hour % 12 or 12}
    numbers |= {"m": moment.minute, "s": moment.second}
    return {
        **numbers,
        **{token * 2: f"{number:02}" for token, number in numbers.items()},
        "YYYY": f"{moment.year:04}",
        "YY": f"{moment.year % 100:02}",
        "MMM": language.short_months.split()[month],
        "MMMM": language.months.split()[month],
        "d": day,
        "dd": language.days.split()[day][:2],
        "ddd": language.short_days.split()[day],
        "dddd": language.days.split()[day],
        "SSS": f"{moment.microsecond // 1000:03}",
        "Z": f"{offset[:3]}:{offset[3:5]}",
        "ZZ": offset[:5],
        "A": "AM" if moment.hour < 12 else "PM",
        "a": "am" if moment.hour < 12 else "pm",
        "Q": month // 3 + 1,
        "X": _milliseconds(moment) // 1000,
        "x": _milliseconds(moment),
    }
