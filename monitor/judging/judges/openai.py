"""Rates criteria by asking a language model on any OpenAI-compatible server."""

import asyncio
from collections.abc import Sequence
from functools import partial

from monitor.common.concurrency import cancel
from monitor.judging.judges.protocol import PROBES, Judge, NewClient, Rated, RatingRequest
from monitor.judging.prompt import RatingPrompt, rating_prompt, record_sections
from monitor.judging.reply import read_ratings
from monitor.judging.rubric import Criterion, Rubric
from monitor.judging.settings import JudgeSettings
from monitor.llm.client import ModelClient
from monitor.llm.fencing import Section, fenced_chat
from monitor.llm.meter import size_of
from monitor.llm.prices import Usage


class OpenAIJudge(Judge):
    client: ModelClient

    def __init__(self, settings: JudgeSettings, new_client: NewClient) -> None:
        self.client = new_client()
        self.name = self.client.settings.model or ""
        self._call_per_criterion = settings.call_per_criterion
        self._names_causes = settings.causes
        self._prompts: dict[tuple[str, ...], RatingPrompt] = {}
        self._has_probes = False

    async def open(self) -> None:
        await self.client.__aenter__()

    async def aclose(self) -> None:
        await self.client.__aexit__()

    def accept(self, rubric: Rubric) -> None:
        """Build the probes from the first rubric, so that they fail whenever real calls would."""
        if self._has_probes:
            return
        self._has_probes = True
        prompt = self._prompts_for(rubric, rubric.criteria)[0]
        chats = [fenced_chat(prompt.system, record_sections(probe), None) for probe in PROBES]
        parse = partial(read_ratings, rubric=rubric, names=prompt.names, shown="")
        self.client.probe_with(chats, parse, schema=prompt.schema)

    async def probe(self) -> None:
        await self.client.probe()

    def estimate_usd(self, request: RatingRequest) -> float | None:
        meter = self.client.meter
        if not meter.price:
            return None
        prompts = self._prompts_for(request.rubric, request.criteria)
        chats = [fenced_chat(prompt.system, request.sections, None) for prompt in prompts]
        return sum(meter.expected_usd(size_of(chat)) or 0 for chat in chats)

    async def rate(self, request: RatingRequest) -> Rated:
        sections = request.sections
        rubric = request.rubric
        prompts = self._prompts_for(rubric, request.criteria)
        if len(prompts) == 1:
            return await self._ask(sections, rubric, prompts[0])
        calls = [asyncio.create_task(self._ask(sections, rubric, prompt)) for prompt in prompts]
        try:
            parts = await asyncio.gather(*calls)
        finally:
            await cancel(*calls)
        worst_first = sorted(parts, key=lambda part: min(part.ratings.values()))
        return Rated(
            {name: rated for part in parts for name, rated in part.criteria.items()},
            "\n".join(dict.fromkeys(part.feedback for part in worst_first if part.feedback)),
            sum((part.usage for part in parts), Usage()),
            any(part.shortened for part in parts),
            cause=next(filter(None, (part.cause for part in worst_first)), None),
        )

    async def _ask(self, sections: list[Section], rubric: Rubric, prompt: RatingPrompt) -> Rated:
        shown = "\n".join(text for _, text in sections)
        build = partial(fenced_chat, prompt.system, sections)
        parse = partial(
            read_ratings, rubric=rubric, names=prompt.names, shown=shown, causes=prompt.causes
        )
        reply = await self.client.ask(build, parse, schema=prompt.schema)
        ratings = reply.value
        return Rated(
            ratings.criteria, ratings.feedback, reply.usage, reply.shortened, cause=ratings.cause
        )

    def _prompts_for(self, rubric: Rubric, criteria: Sequence[Criterion]) -> list[RatingPrompt]:
        prompts = []
        causes = rubric.cause_choices if self._names_causes else ()
        groups = [[one] for one in criteria] if self._call_per_criterion else [list(criteria)]
        for group in groups:
            key = (rubric.version, "\n".join(causes), *[criterion.name for criterion in group])
            if key not in self._prompts:
                self._prompts[key] = rating_prompt(rubric, group, causes)
            prompts.append(self._prompts[key])
        return prompts
