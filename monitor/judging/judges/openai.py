"""Rates criteria by asking a language model on any OpenAI-compatible server."""

import asyncio
from collections.abc import Sequence

from monitor.common.concurrency import cancel
from monitor.errors import RecordError, Unreachable
from monitor.judging.judges.protocol import PROBE, Judge, NewClient, Rated, RatingRequest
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
        self._probed: tuple[Rubric, RatingPrompt] | None = None

    async def open(self) -> None:
        await self.client.__aenter__()

    async def aclose(self) -> None:
        await self.client.__aexit__()

    def accept(self, rubric: Rubric) -> None:
        """Build the probe from the first rubric, so that it fails whenever real calls would."""
        if not self._probed:
            prompt = self._prompts_for(rubric, rubric.criteria)[0]
            self._probed = rubric, prompt
            messages = fenced_chat(prompt.system, record_sections(PROBE), None)
            self.client.probe_with(messages, prompt.schema)

    async def probe(self) -> None:
        reply = await self.client.probe()
        try:
            if self._probed:
                read_ratings(reply, self._probed[0], self._probed[1].names, "")
        except RecordError as error:
            raise Unreachable(
                f"{self.name} answers, but not with a verdict. {error} Choose a model that can"
                " write JSON, or raise its max_output_tokens."
            ) from None

    def estimate_usd(self, request: RatingRequest) -> float | None:
        meter = self.client.meter
        prompts = self._prompts_for(request.rubric, request.criteria)
        chats = [fenced_chat(prompt.system, request.sections, None) for prompt in prompts]
        cost = sum(meter.cost(*meter.expect(size_of(chat))) or 0 for chat in chats)
        return cost if meter.price else None

    async def rate(self, request: RatingRequest) -> Rated:
        _, sections, rubric, criteria = request
        prompts = self._prompts_for(rubric, criteria)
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
        answer = await self.client.ask(
            lambda max_chars: fenced_chat(prompt.system, sections, max_chars),
            lambda reply: read_ratings(
                reply,
                rubric,
                prompt.names,
                "\n".join([text for _, text in sections]),
                prompt.causes,
            ),
            schema=prompt.schema,
        )
        criteria, feedback, cause = answer.value
        return Rated(criteria, feedback, answer.usage, answer.shortened, cause=cause)

    def _prompts_for(self, rubric: Rubric, criteria: Sequence[Criterion]) -> list[RatingPrompt]:
        prompts = []
        causes = rubric.cause_choices if self._names_causes else ()
        for group in [[one] for one in criteria] if self._call_per_criterion else [criteria]:
            key = (rubric.version, "\n".join(causes), *[criterion.name for criterion in group])
            if key not in self._prompts:
                self._prompts[key] = rating_prompt(rubric, group, causes)
            prompts.append(self._prompts[key])
        return prompts
