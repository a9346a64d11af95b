"""The words by which a column's name or its cells speak of time, in the commonest Western languages."""

import re

from graphc_runtime.data.containers import name_key

DATE_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp|ds|datum|fecha)([\W_].*)?|yyyymm(dd)?|yearmonth|日期")
TIME_NAME = re.compile(
    r"(t|ts|time|unix|epoch|elapsed|step|cycle|period|week|month|day|hour|minute|second)s?([\W_].*)?"
)
EVENT_NAME = re.compile(r"(.*[\W_](at|on|time|ts)|(created|updated|modified|time|ts|unix|epoch).*)([\W_][mun]?s)?")
"""Such as `created_at`, under which large numbers may be Unix time."""

_UNITS = {
    "year": "yr yyyy jahr année annee año ano anno jaar år rok 年",
    "quarter": "qtr quartal trimestre kwartaal",
    "month": "mon mnth mo monat mois mes mês mese maand månad 月",
    "week": "wk woche kw semaine semana settimana",
    "day": "tag jour día dia giorno dag 日",
    "hour": "hr stunde heure hora ora uur",
    "second": "sec",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}

OTHER_MONTHS = (
    "janvier janv januar jänner enero ene janeiro gennaio gen januari",
    "février févr fév fevrier februar febrero fevereiro fev febbraio februari",
    "mars märz mär mrz marzo março maart mrt",
    "avril avr abril abr aprile",
    "mai mayo maio maggio mag mei",
    "juin juni junio junho giugno giu",
    "juillet juil juli julio julho luglio lug",
    "août aout agosto ago augustus",
    "septembre septiembre setembro settembre set",
    "octobre oktober okt octubre outubro out ottobre ott",
    "novembre noviembre novembro",
    "décembre déc decembre dezember dez diciembre dic dezembro dicembre",
)
"""dateutil knows only the English names."""


def unit_named(name: str) -> str:
    """The unit of time that a column's name stands for, in English. Any other name is only put in lower case."""
    key = name_key(name)
    return _UNIT_OF.get(key, key)
