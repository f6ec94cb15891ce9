"""Sets up the templates that the pages and the report share, with their number formats."""

import re
from functools import partial
from pathlib import Path

import jinja2

from monitor.common.text import counted, duration_in_words, one_line, whole_characters
from monitor.reporting import charts
from monitor.reporting.charts import Link
from monitor.reporting.timeline import iso

TEMPLATES = Path(__file__).parent / "templates"
_MARKDOWN = re.compile(r"[\\`*_\[\]()|#!~:@$.]")


def environment(link: Link, *folders: Path) -> jinja2.Environment:
    """Make an environment that escapes every value in HTML. Markdown's need the filter `md`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, TEMPLATES]),
        autoescape=jinja2.select_autoescape(),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals |= {
        "link": link,
        "pass_rate_chart": partial(charts.pass_rate_chart, link=link),
        "sparkline": charts.sparkline,
        "text_sparkline": charts.text_sparkline,
    }
    templates.filters |= {
        "percent": lambda rate: "–" if rate is None else f"{rate:.1%}",
        "count": "{:,}".format,
        "counted": counted,
        "dollars": lambda usd: f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}",
        "date": lambda moment: iso(moment)[:16].replace("T", " "),
        "when": charts.when,
        "duration": duration_in_words,
        "spaced": lambda name: name.replace("_", " "),
        "line": lambda text, limit=200: one_line(whole_characters(text[: 20 * limit]), limit),
        "md": markdown_text,
    }
    return templates


def markdown_text(text: str, limit: int = 300) -> str:
    """Make logged text one line in which nothing is markup, HTML or a link."""

    def escaped(match: re.Match[str]) -> str:
        # A stop or colon matters only inside an address, which would become a link.
        is_prose = match[0] in ".:" and not re.match(r"[^\s\d]", line[match.end() :])
        return match[0] if is_prose else f"\\{match[0]}"

    line = one_line(whole_characters(text), limit)
    return _MARKDOWN.sub(escaped, line).replace("&", "&amp;").replace("<", "&lt;")
