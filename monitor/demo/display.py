"""What the demo shows. It only scrolls, so it reads as well in a log as on a terminal."""

from rich.console import Console, Group
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.common.text import one_line
from monitor.messages import Alert, Result

_BAR = 10
_COUNT_EVERY = 200
_NEXT_STEPS = (
    ("monitor init", "writes monitor.yaml: name your broker, topic and judge there"),
    ("monitor check", "shows how your messages are read, and the daily cost"),
    ("monitor run", "scores them, serves /metrics and sends the alerts"),
)
_PAGES = (("Overview", "/overview"), ("Explore", "/explore"), ("Review desk", ""))


class DemoDisplay:
    def __init__(self) -> None:
        # With soft wrapping, no line break is ever put into a link.
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._expected = 0
        self._scored = 0
        self._failed = 0

    def starting(self, judge: str) -> None:
        self._console.print(Text("monitor demo", "bold"))
        self._console.print(
            "A shop's support bot logs its replies to Kafka. A small model on this machine\n"
            f"({judge}) scores how well the retrieved context supports each.\n"
        )
        self._console.print("Starting the broker, the worker and the judge...", style="dim")

    def no_themes(self, problem: str) -> None:
        self._console.print(f"Going on without themes. {problem}", style="dim")

    def ready(self, url: str, token: str) -> None:
        self._console.print(f"Review desk  {url}/review   token: {token}")
        self._console.print(f"Metrics      {url}/metrics")

    def good_day(self, model: str, replies: int) -> None:
        self._expected = replies
        self._heading(f"{model} is answering customers: a day of it, played fast")

    def count(self, result: Result) -> None:
        """Count a result of the good day, and now and then say how the day is going."""
        self._scored += 1
        self._failed += result.review_result == "fail"
        if not self._scored % _COUNT_EVERY or self._scored == self._expected:
            rate = self._failed / self._scored
            self._console.print(f"{self._scored:5,} replies scored, and {rate:.1%} failed")

    def release(self, model: str) -> None:
        self._heading(f"{model} is rolled out")

    def result(self, result: Result) -> None:
        score = result.score or 0.0
        colour = "green" if result.review_result == "pass" else "red"
        filled = round(score * _BAR)
        line = Text.assemble(
            (f"{result.review_result} {score:.2f} {'█' * filled}", colour),
            ("·" * (_BAR - filled), "dim"),
            f" {one_line(result.record.output, max(20, self._console.width - _BAR - 11))}",
        )
        self._console.print(line)

    def waiting(self, scored: int, total: int) -> None:
        note = f"Still waiting for the judge, after {scored:,} of {total:,}. Ctrl-C ends the demo."
        self._console.print(note, style="dim")

    def alert(self, alert: Alert, link: str) -> None:
        facts = Table.grid(padding=(0, 2))
        facts.add_column(style="dim", no_wrap=True)
        facts.add_column(overflow="fold")
        facts.add_row("alert", f"{alert.kind}, {alert.severity}, {alert.status}, app {alert.app}")
        for example in dict.fromkeys(each.feedback_text for each in alert.examples[:2]):
            facts.add_row("example", one_line(example, 300))
        title = "The webhook got an alert (signature verified)"
        body = Group(Text(one_line(alert.summary, 500), "bold"), "", facts)
        self._console.print()
        self._console.print(
            Panel(body, title=title, title_align="left", border_style="red"), soft_wrap=False
        )
        self._console.print("Its link opens the incident, already signed in:")
        self._console.print(Text(f"  {link}", "bold cyan"))

    def next_steps(self) -> None:
        self._console.print("\nTo do this on your own topic:", style="bold")
        for command, does in _NEXT_STEPS:
            self._console.print(Text.assemble((f"  {command:15}", "cyan"), does))

    def ending(self) -> None:
        self._console.print("\nThe pages close with the demo. Leave out --once to look at them.")

    def lingering(self, links: str) -> None:
        self._console.print("\nThe other pages are open too, until Ctrl-C ends the demo:")
        for name, page in _PAGES:
            self._console.print(Text.assemble(f"  {name:15}", (f"{links}/review{page}", "cyan")))

    def _heading(self, text: str) -> None:
        self._console.print()
        self._console.rule(text, align="left", style="dim")
