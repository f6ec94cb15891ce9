"""Items: the results and traces that the database holds for review."""

from pydantic import Field
from sqlalchemy import Connection

from monitor.client import TraceReview
from monitor.common.storable import key
from monitor.messages import CheckResult, Record, Result, Stored
from monitor.store.database import Row
from monitor.store.tables import items


class ItemBody(Stored):
    """What is stored of an item: its Result, or its Record and perhaps its sender's verdict."""

    result: Result | None = None
    unjudged: Record | None = None
    inline: TraceReview | None = None
    checks: dict[str, CheckResult] = Field(default_factory=dict)
    """Those that ran before the Record was redacted, for whichever replica judges it."""

    @property
    def record(self) -> Record:
        record = self.result.record if self.result else self.unjudged
        assert record
        return record

    def occurred_at(self, added_at: float) -> float:
        """Return when the output was made, which can't be after it was stored."""
        at = self.result.at if self.result else self.record.timestamp
        return min(at.timestamp(), added_at) if at else added_at

    @property
    def judge_review(self) -> TraceReview | None:
        if not self.result:
            return self.inline
        return TraceReview(
            result=self.result.review_result,
            feedback_text=self.result.feedback_text,
            source="judge",
            reviewer=self.result.judge.model if self.result.judge else None,
            reviewed_at=self.result.judged_at,
        )


def body_of(item: Row) -> ItemBody:
    return ItemBody.model_validate_json(item.body)


def find_item(db: Connection, item_id: str) -> Row | None:
    return db.execute(items.select().where(items.c.id == key(item_id))).first()


def update_item(db: Connection, item_id: str, **values: object) -> None:
    db.execute(items.update().where(items.c.id == item_id).values(values))
