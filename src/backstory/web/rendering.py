"""Templates. Every value is escaped, unless one of these filters has built it from escaped parts."""

from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from backstory.app.usage.report import format_cost
from backstory.core.model_text import format_list
from backstory.core.text import format_count
from backstory.web.highlighting import highlight_diff
from backstory.web.markdown import render_markdown


def render_template(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(f"{template}.html").render(values)


def _highlight_ranges(text: str, ranges: Iterable[tuple[int, int]]) -> Markup:
    pieces, offset = [], 0
    for start, end in ranges:
        pieces.append(f"{escape(text[offset:start])}<mark>{escape(text[start:end])}</mark>")
        offset = end
    return Markup(f"{''.join(pieces)}{escape(text[offset:])}")


def _format_code_spans(message: str) -> Markup:
    """Our own messages put commands between backticks."""
    parts = enumerate(message.split("`"))
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts
    )


def _abbreviate_number(number: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}" if number < size * 999.5 else f"{number // size:,}{suffix}"
    return str(number)


def _format_percentage(part: float, total: float) -> str:
    return f"{100 * part / (total or 1):.2f}%"


_ENVIRONMENT = Environment(
    loader=PackageLoader("backstory.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {
    "cost": format_cost,
    "format_list": format_list,
    "highlight_diff": highlight_diff,
    "markdown": render_markdown,
    "highlight": _highlight_ranges,
    "code_spans": _format_code_spans,
    "abbreviate": _abbreviate_number,
    "percent_of": _format_percentage,
    "format_count": format_count,
    "thousands": "{:,}".format,
}
