"""Learns themes from a file of Results and puts them in, for `backtest` and `report`."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from monitor.errors import require_extra
from monitor.messages import Result
from monitor.privacy.redaction import Redactor
from monitor.themes.settings import ThemeSettings

_READ_AHEAD = 5000
_BATCH = 256
_REQUESTS = 8
_REMEMBERED = 20_000


def with_themes(
    results: Iterable[Result], settings: ThemeSettings, redactor: Redactor
) -> Iterator[Result]:
    """Yield the results in order, each with its theme. Call it outside any event loop.

    Unless themes are enabled it changes nothing, and needs no extra. Nor does it change a file
    whose first results have themes from a worker. Raises Unreachable if the embedder is down.
    """
    rest = iter(results)
    first = list(islice(rest, _READ_AHEAD if settings.enabled else 0))
    if not first or any(each.theme for each in first):
        return chain(first, rest)
    require_extra("themes", "numpy")
    batches = chain([first], iter(lambda: list(islice(rest, _BATCH)), []))
    return _assign(batches, settings, redactor)


def _assign(
    batches: Iterator[list[Result]], settings: ThemeSettings, redactor: Redactor
) -> Iterator[Result]:
    from monitor.llm.embeddings import Vector
    from monitor.themes.learner import Learner
    from monitor.themes.model import FULL_SAMPLE
    from monitor.themes.vectors import QuestionVectors

    async def open_vectors() -> QuestionVectors:
        return QuestionVectors(settings.embeddings, _REMEMBERED)

    async def embed(texts: set[str]) -> dict[str, Vector]:
        async def work() -> None:
            while texts:
                text = texts.pop()
                found[text] = await vectors.of(text)

        found: dict[str, Vector] = {}
        await asyncio.gather(*(work() for _ in range(_REQUESTS)))
        return found

    def learn(app: str) -> None:
        if themes := learner.lesson(app)():
            learner.adopt(app, themes)

    learner = Learner(settings.max_themes, names_from_text=redactor.include_text)
    with asyncio.Runner() as runner:
        vectors = runner.run(open_vectors())
        try:
            for number, batch in enumerate(batches):
                rows = [(each, redactor.question_of(each.record)) for each in batch]
                found = runner.run(embed({question.text for _, question in rows} - {""}))
                drawn = [(r.record.app, q) for r, q in rows if q.text and r.in_base_sample]
                if number == 0:  # Looking ahead gives the first results their themes too.
                    seen: Counter[str] = Counter()
                    for app, question in drawn:
                        seen[app] += 1
                        if seen[app] <= FULL_SAMPLE:
                            learner.add(app, question, found[question.text])
                    for app in seen:
                        learn(app)
                for app, question in drawn if number else ():
                    learner.add(app, question, found[question.text])
                    if learner.is_due(app):
                        learn(app)
                for result, (text, _) in rows:
                    theme = learner.theme_of(result.record.app, found[text]) if text else None
                    yield result.model_copy(update={"theme": theme})
        finally:
            runner.run(vectors.aclose())
