"""Sets up the templates that the pages and the report share, with their number formats."""

import re
from functools import partial
from pathlib import Path

import jinja2

from monitor.common.text import counted, dollars, duration_in_words, one_line, whole_characters
from monitor.messages import answer_in_words
from monitor.notifying.wording import example_in_words
from monitor.reporting import charts, releases, wording
from monitor.reporting.charts import Link
from monitor.reporting.period import iso, when

TEMPLATES = Path(__file__).parent / "templates"
_MARKDOWN = re.compile(r"[\\`*_\[\]()|#!~:@$.]")


def environment(link: Link, *folders: Path) -> jinja2.Environment:
    """Make an environment that escapes each value in HTML and SVG. Markdown needs `md` for that."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, TEMPLATES]),
        autoescape=jinja2.select_autoescape(["html", "svg"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {
        "link": link,
        "pass_rate_chart": partial(charts.pass_rate_chart, link=link),
        "signal_chart": partial(charts.signal_chart, link=link),
        "interval_chart": releases.interval_chart,
        "signal_in": releases.signal_in,
        "explore": partial(charts.explore, link),
        "between": wording.between,
        "figures_of": wording.figures_of,
        "group_in_words": wording.group_in_words,
        "harm_of": wording.harm_of,
        "marked_in_words": wording.marked_in_words,
        "sparkline": charts.sparkline,
        "text_sparkline": charts.text_sparkline,
    }
    templates.filters |= {
        "answer": answer_in_words,
        "percent": _percent,
        "count": "{:,}".format,
        "counted": counted,
        "dollars": dollars,
        "date": _date,
        "when": when,
        "period": wording.period_in_words,
        "slice_in_words": wording.slice_in_words,
        "count_in_words": wording.count_in_words,
        "example_in_words": example_in_words,
        "traffic_in_words": wording.traffic_in_words,
        "seen_and_judged": wording.seen_and_judged,
        "estimate": wording.estimate_of,
        "difference": releases.difference_in_words,
        "duration": duration_in_words,
        "spaced": lambda name: name.replace("_", " "),
        "line": _line,
        "md": markdown_text,
    }
    return templates


def _percent(rate: float | None) -> str:
    return "–" if rate is None else f"{rate:.1%}"


def _date(moment: float) -> str:
    return iso(moment)[:16].replace("T", " ")


def _line(text: str, limit: int = 200) -> str:
    start = text[: 20 * limit]  # Enough to be left with `limit` once its spaces are squeezed.
    return one_line(whole_characters(start), limit)


def markdown_text(text: str, limit: int = 300) -> str:
    """Make logged text one line in which nothing is markup, HTML or a link."""
    line = one_line(whole_characters(text), limit)

    def escaped(match: re.Match[str]) -> str:
        # A stop or colon matters only inside an address, which would become a link.
        is_prose = match[0] in ".:" and not re.match(r"[^\s\d]", line[match.end() :])
        return match[0] if is_prose else f"\\{match[0]}"

    return _MARKDOWN.sub(escaped, line).replace("&", "&amp;").replace("<", "&lt;")
