"""A session's time zone and its formats of dates and times, which fakesnow ignores.

A conversion to or from text that names no format follows the session's, also inside a view.
"""

import re

from fakesnow import cursor
from sqlglot import exp

DEFAULTS = {
    "TIMEZONE": "America/Los_Angeles",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "TIME_OUTPUT_FORMAT": "HH24:MI:SS",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3",
    "TIMESTAMP_TZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
    "DATE_INPUT_FORMAT": "AUTO",
    "TIME_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
}
_ELEMENTS = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S", "FF3": "%g", "FF6": "%f"}
_ELEMENTS |= {"FF9": "%n", "TZH:TZM": "%z", "TZHTZM": "%z"}
_ELEMENTS |= {"%f_three": "%g", "%f_six": "%f", "%f_nine": "%n"}  # As sqlglot has them.
_MACROS = """
create macro _fs_global.main.time_as_text(text, kind) as case kind
    when 'DATE' then strftime(text::date, getvariable('DATE_OUTPUT_FORMAT'))
    when 'TIME' then strftime(current_date + text::time, getvariable('TIME_OUTPUT_FORMAT'))
    when 'TIMESTAMP' then strftime(text::timestamp, getvariable('TIMESTAMP_NTZ_OUTPUT_FORMAT'))
    when 'TIMESTAMP WITH TIME ZONE' then strftime(text::timestamptz, getvariable('TIMESTAMP_TZ_OUTPUT_FORMAT'))
    else text end;
create macro _fs_global.main.in_format(time, format) as strftime(time, format);
create macro _fs_global.main.time_in_format(time, format) as strftime(current_date + time, format);
create macro _fs_global.main.or_by_format(value, text, kind, parameter) as case
    when kind <> 'VARCHAR' or getvariable(parameter) = 'AUTO' or text is null then value
    when try_strptime(text, getvariable(parameter)) is null then error('The text is not in the session''s format.')
    else cast_to_type(try_strptime(text, getvariable(parameter)), value) end;
"""
_TIMES = (*exp.DataType.TEMPORAL_TYPES,)
_MAY_BE_A_TIME = exp.Column, exp.Max, exp.Min, exp.Coalesce, exp.CurrentTimestamp, exp.TimestampTrunc, exp.DateAdd
_PARSERS = {exp.StrToTime: "timestampntz", exp.TsOrDsToDate: "date", exp.TsOrDsToTime: "time"}


def sign_in(visit, parameters):
    given = {name: _for_strftime(parameters.get(name, value)) for name, value in DEFAULTS.items() if name != "TIMEZONE"}
    statements = "".join(f"set variable {name} = '{value}';" for name, value in given.items())
    visit.duck.execute(f"{statements} set TimeZone = '{(DEFAULTS | parameters)['TIMEZONE']}'")


def install(server):
    server.shared_fs.duck_conn.execute(_MACROS)
    translate = cursor.FakeSnowflakeCursor._transform

    def translate_with_formats(self, statement, parameters):
        if not isinstance(statement, exp.Copy):
            for node in reversed(list(statement.find_all(exp.Cast, exp.ToChar, exp.TimeToStr, *_PARSERS))):
                if (converted := _converted(node)) is not None:
                    node.replace(converted)
        return translate(self, statement, parameters)

    cursor.FakeSnowflakeCursor._transform = translate_with_formats


def _for_strftime(format):
    return re.sub("|".join(_ELEMENTS), lambda element: _ELEMENTS[element[0]], format)


def _call(macro, *arguments):
    return exp.Anonymous(this=f"_fs_global.main.{macro}", expressions=list(arguments))


def _text_and_type(value):
    return exp.Cast(this=value.copy(), to=exp.DataType.build("text")), exp.Typeof(this=value.copy())


def _converted(node):
    value, format = node.this, node.text("format")
    if type(node) in _PARSERS:
        kind = node.args.get("target_type") or exp.DataType.build(_PARSERS[type(node)])
        return (exp.TryCast if node.args.get("safe") else exp.Cast)(this=value, to=kind) if format == "AUTO" else None
    if format:
        if "%" not in (format := _for_strftime(format)):  # It is a number's.
            return None
        return _call(
            "in_format" if re.search("%[Ymd]", format) else "time_in_format", value, exp.Literal.string(format)
        )
    inner = value.unnest()
    if isinstance(node, exp.ToChar) or node.to.is_type(*exp.DataType.TEXT_TYPES):
        is_time = isinstance(inner, _MAY_BE_A_TIME) or (isinstance(inner, exp.Cast) and inner.to.is_type(*_TIMES))
        return _call("time_as_text", *_text_and_type(value)) if is_time or inner.meta.get("is_time") else None
    if node.to.is_type(*_TIMES) and (inner.is_string or isinstance(inner, exp.Column | exp.Trim)):
        name = "DATE" if node.to.is_type("date") else "TIME" if node.to.is_type("time") else "TIMESTAMP"
        read = _call("or_by_format", node.copy(), *_text_and_type(value), exp.Literal.string(f"{name}_INPUT_FORMAT"))
        read.meta["is_time"] = True
        return read
    return None
