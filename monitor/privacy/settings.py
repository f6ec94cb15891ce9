"""The `privacy` section of the config."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from monitor.common.settings import Pattern, Settings, listed

Redaction = Literal["key", "email", "card", "phone"]
ALL_KINDS: tuple[Redaction, ...] = get_args(Redaction)
MASKED_BY_DEFAULT: tuple[Redaction, ...] = ("key", "card")


def _all_or_listed(value: Any) -> Any:
    switch = {"true": list(ALL_KINDS), "false": []}
    return switch.get(str(value).lower(), listed(value))


Redactions = Annotated[
    list[Redaction],
    BeforeValidator(_all_or_listed, json_schema_input_type=bool | Redaction | list[Redaction]),
]


class PrivacySettings(Settings):
    redact: Redactions = Field(default_factory=lambda: list(MASKED_BY_DEFAULT))
    """What to mask before the judge sees a record: any of key, email, card and phone. Default: key
    and card. Write true for all four, or false for none."""
    patterns: dict[str, Pattern] = Field(default_factory=dict)
    """Your own RE2 patterns to mask, by name. A match of `order` becomes [ORDER]."""
    include_text: bool = True
    """With false, results hold no logged text and none of the judge's words."""

    @property
    def keeps_dead_letter_bytes(self) -> bool:
        """Whether a dead letter holds its message, which can't be masked since it can't be read.

        It does unless the user has asked for more privacy than the default.
        """
        masks_more = bool(self.patterns) or not set(self.redact) <= set(MASKED_BY_DEFAULT)
        return self.include_text and not masks_more
