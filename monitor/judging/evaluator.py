"""Turns a redacted record, a rubric and the results of its checks into a Result."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pkgutil import resolve_name
from typing import Self

from monitor.common import metrics
from monitor.common.refusals import is_refusal
from monitor.common.text import short_digest
from monitor.errors import RecordError, Skipped, UsageError
from monitor.judging.cache import Cache
from monitor.judging.check_runner import Checks
from monitor.judging.judges.openai import OpenAIJudge
from monitor.judging.judges.protocol import Judge, Rated, RatingRequest
from monitor.judging.prompt import record_sections
from monitor.judging.registry import JUDGES
from monitor.judging.rubric import Criterion, Rubric
from monitor.judging.settings import JudgeSettings
from monitor.llm.budget import Budget
from monitor.llm.client import ModelClient
from monitor.llm.fencing import Section
from monitor.llm.keys import secret_of
from monitor.llm.prices import Usage
from monitor.llm.seal import Seal
from monitor.messages import JudgeUse, Opinion, Record, Result, Sampling, stable_id
from monitor.privacy.redaction import Redacted, RedactedText

_FREE = Usage(0, 0, 0.0)


class Evaluator:
    """Asks the judges, through the cache, and applies the rubric. Other packages use Scorer."""

    def __init__(
        self, settings: JudgeSettings, budget: Budget, *, give_up_after: float | None = None
    ) -> None:
        self.settings = settings
        self.seal = Seal()
        self.seal.add_secret(secret_of(settings))
        new_client = partial(
            ModelClient, budget=budget, seal=self.seal, give_up_after=give_up_after
        )
        judge_class = resolve_name(JUDGES[settings.kind])
        self._judges: list[Judge] = [judge_class(settings, partial(new_client, settings))]
        if other := settings.second:
            other_client = partial(new_client, other.beside(settings), section="judge.second")
            self._judges.append(OpenAIJudge(settings, other_client))
        self._primary, self.client = self._judges[0], self._judges[0].client
        self._cache: Cache[Rated] = Cache(settings.cache_size)
        self._accepted: dict[str, Rubric] = {}
        self._opened = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            for judge in self._needed_judges():
                await judge.open()
                stack.push_async_callback(judge.aclose)
            self._opened = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._opened.aclose()

    @property
    def model(self) -> str:
        """Return the primary judge's name, which is empty when no model is set."""
        return self._primary.name

    @property
    def down_since(self) -> datetime | None:
        return min(filter(None, [c.health.down_since for c in self._clients()]), default=None)

    @property
    def problem(self) -> str | None:
        return next(filter(None, [client.health.problem for client in self._clients()]), None)

    def accept(self, rubric: Rubric) -> None:
        """Raise UsageError if the judges can't or may not apply the rubric."""
        if rubric.version in self._accepted:
            return
        commands = [check.name for check in rubric.checks if check.type == "command"]
        if commands and not self.settings.allow_commands:
            raise UsageError(
                f"The check {commands[0]} of the rubric {rubric.name} runs a command on model"
                " output, with no sandbox. To allow that, set `judge.allow_commands: true`."
            )
        for judge in self._judges if rubric.criteria else []:
            judge.accept(rubric)
        self._accepted[rubric.version] = rubric

    def estimate_usd(self, record: Redacted, rubric: Rubric) -> float | None:
        """Estimate the primary judge's cost. None means that its price is unknown."""
        criteria = applicable_criteria(record, rubric)
        request = RatingRequest(record, record_sections(record), rubric, criteria)
        return self._primary.estimate_usd(request) if criteria else 0.0

    async def probe(self) -> None:
        """Make one real call to each judge, and raise Unreachable if one fails."""
        for judge in self._needed_judges():
            await judge.probe()

    async def judge(
        self,
        record: Redacted,
        rubric: Rubric,
        checks: Checks,
        corrections: Sequence[RedactedText] = (),
        *,
        fresh: bool = False,
    ) -> Result:
        """Rate a record, and add the results of its checks. `fresh` skips the cache."""
        self.accept(rubric)
        if record.is_unanswered:
            return self._unanswered(record, rubric, checks)
        criteria = applicable_criteria(record, rubric)
        sections = record_sections(record)
        content = _fingerprint(sections)
        if not criteria:
            share = sum(check.passed for check in checks.values()) / len(checks)
            return self._result(record, content, rubric, checks, score=share)
        key = rubric.version + content + "\n".join(rubric.causes)
        if corrections:
            shown: list[Section] = [("correction", text) for text in corrections]
            sections = shown + sections
            key = key + _fingerprint(shown)
        rate = partial(self._rate, RatingRequest(record, sections, rubric, criteria))
        if fresh or not self.settings.cache_size:
            rated, cached = await rate(), False
        else:
            rated, cached = await self._cache.get(key, rate)
        if cached:
            metrics.judge_cache_hits.inc()
        return self._result(record, content, rubric, checks, rated, cached=cached)

    def check_failure(self, record: Redacted, rubric: Rubric, checks: Checks) -> Result | None:
        """Build a failed Result with no score from the checks alone, or None if they all pass."""
        if all(check.passed for check in checks.values()):
            return None
        result = self._result(record, _fingerprint(record_sections(record)), rubric, checks)
        return result.model_copy(update={"sampling": Sampling(forced=True)})

    def filtered(
        self, record: Redacted, rubric: Rubric, checks: Checks, critical: list[str]
    ) -> Result:
        """Build a failed Result with no score, for a record that the judge's filter refused."""
        result = self._result(record, _fingerprint(record_sections(record)), rubric, checks)
        feedback = f"The judge's content filter refused this record.\n{result.feedback_text}"
        verdict = {"review_result": "fail", "critical": critical + result.critical}
        why = {"filtered": True, "feedback_text": feedback.strip()}
        return result.model_copy(update=verdict | why | {"sampling": Sampling(forced=True)})

    def _unanswered(self, record: Redacted, rubric: Rubric, checks: Checks) -> Result:
        """Fail a run that gave no answer, with no call."""
        content = _fingerprint(record_sections(record))
        error = record.errors[-1]
        result = self._result(record, content, rubric, checks, score=0.0)
        # Drift keeps one baseline for each judge, and these failures belong in the judge's.
        free = JudgeUse(model=self._primary.name, input_tokens=0, output_tokens=0, cost_usd=0.0)
        feedback = f"The run gave no answer. The step {error.step} failed: {error.message}"
        changes = {"review_result": "fail", "feedback_text": feedback}
        return result.model_copy(update=changes | {"judge": free if rubric.criteria else None})

    def _needed_judges(self) -> list[Judge]:
        """List the judges to open: none, if no model is named and the rubrics have only checks."""
        rubrics = self._accepted.values()
        needed = self._primary.name or not rubrics or any(r.criteria for r in rubrics)
        return self._judges if needed else []

    def _clients(self) -> list[ModelClient]:
        return [judge.client for judge in self._judges if judge.client]

    async def _rate(self, request: RatingRequest) -> Rated:
        """Ask the primary judge, and escalate to `judge.second` when the score is borderline."""
        rated, rubric = await self._primary.rate(request), request.rubric
        if not self.settings.second:
            return rated
        distance = abs(rubric.mean_score(rated.ratings) - rubric.pass_score)
        if round(distance, 9) > self.settings.second.margin:
            return rated
        primary, stronger = self._judges
        try:
            final = await stronger.rate(request)
        except RecordError:  # Also a spent budget. The primary's verdict is paid for, and stands.
            return rated
        opinions = _opinion(primary.name, rated, rubric), _opinion(stronger.name, final, rubric)
        return replace(final, usage=rated.usage + final.usage, opinions=opinions)

    def _result(
        self,
        record: Redacted,
        content: str,
        rubric: Rubric,
        checks: Checks,
        rated: Rated | None = None,
        *,
        score: float | None = None,
        cached: bool = False,
    ) -> Result:
        failed = [check for check in rubric.checks if not checks[check.name].passed]
        feedback = [f"Check {check.name} failed. {checks[check.name].detail}" for check in failed]
        critical = [check.name for check in failed if check.critical]
        passed = not failed
        use = None
        if rated:
            ratings = rated.ratings
            usage = _FREE if cached else rated.usage
            score = rubric.mean_score(ratings)
            too_low = rubric.below_floor(ratings)
            passed = passed and score >= rubric.pass_score and not too_low
            critical = [criterion.name for criterion in too_low if criterion.critical] + critical
            feedback.append(rated.feedback)
            # Always the primary judge's name: drift keeps one baseline per judge.
            use = JudgeUse(
                model=self._primary.name,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=usage.cost_usd,
                cached=cached,
            )
        return Result(
            id=stable_id(record.app, record.id, content, rubric.version, use and use.model),
            record=record,
            review_result="pass" if passed else "fail",
            score=score,
            feedback_text="\n".join(filter(None, feedback)),
            criteria=rated.criteria if rated else {},
            checks=checks,
            critical=critical,
            # A failure by a check alone is not the judge's to explain.
            cause=rated.cause
            if rated and not passed and not rubric.passes(rated.ratings)
            else None,
            rubric=rubric.ref,
            judge=use,
            opinions=list(rated.opinions) if rated else [],
            shortened=bool(rated and rated.shortened),
            refused=is_refusal(record.output),
            output_length=len(record.output),
            has_context=any(map(str.strip, record.context)),
            input_digest=short_digest(record.input) if record.input else None,
            left_out={c.name: need for c in rubric.criteria if (need := c.lacks(record))},
            judged_at=datetime.now(UTC),
        )


def applicable_criteria(record: Record, rubric: Rubric) -> list[Criterion]:
    """List the criteria whose needs the record meets, or raise Skipped if it meets none."""
    if record.is_unanswered:
        return []  # It fails whatever the rubric needs.
    criteria = [c for c in rubric.criteria if not c.needs or not c.lacks(record)]
    if rubric.criteria and not criteria:
        need = rubric.criteria[0].lacks(record)
        raise Skipped(f"no_{need}", f"The rubric {rubric.name} needs the record's {need}.")
    return criteria


def _fingerprint(sections: list[Section]) -> str:
    return stable_id("".join([f"{name} {len(text)} {text}" for name, text in sections]))


def _opinion(model: str, rated: Rated, rubric: Rubric) -> Opinion:
    return Opinion(
        model=model,
        review_result="pass" if rubric.passes(rated.ratings) else "fail",
        score=rubric.mean_score(rated.ratings),
        feedback_text=rated.feedback,
    )
