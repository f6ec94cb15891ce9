"""Writes a proposed mapping as YAML to paste, with a sample of what each path finds."""

import json
import re
from collections.abc import Callable

from monitor.common.text import one_line
from monitor.intake.proposal.candidates import CandidateMapping, ProposedPath
from monitor.intake.settings import MappingSettings
from monitor.privacy.outbound import OutboundMask
from monitor.privacy.settings import PrivacySettings

Mask = Callable[[str], str]
_EXAMPLE_CHARS = 60
_MASKED_CHARS = 10_000  # Far beyond what is shown, so that no secret is cut before it is masked.
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_.()\[\]*-]*")
_NOT_STRINGS = {"true", "false", "yes", "no", "on", "off", "null", "y", "n"}
_KEEP_OTHER_PATHS = "If your present paths are for other logs, keep them, as in `OLD || NEW`."


def mask_for(privacy: PrivacySettings) -> Mask | None:
    """Return the mask for sample values, or None if the settings let no text be shown."""
    return OutboundMask(privacy.patterns).text if privacy.include_text else None


def advice_for(
    candidate: CandidateMapping, present: MappingSettings, privacy: PrivacySettings
) -> str:
    """Offer a mapping. A worker has only one, so it must not just replace another app's paths."""
    heading = "This mapping reads a sample of the logs. Check it, and put it in monitor.yaml:"
    if present.input or present.output:
        heading = f"{_KEEP_OTHER_PATHS}\n{heading}"
    return f"\n{heading}\n\n{as_yaml(candidate, mask_for(privacy))}"


def as_yaml(candidate: CandidateMapping, mask: Mask | None) -> str:
    """Write the `intake` section. With no `mask`, it holds no sample values."""
    lines = ["intake:", "  mapping:"]
    for key, choice in candidate.fields.items():
        lines.append(f"    {_line(key, choice, mask)}")
    if candidate.tags:
        lines.append("    tags:")
    lines += [f"      {_line(name, choice, mask)}" for name, choice in candidate.tags.items()]
    if candidate.others:
        lines.append("    # Less likely:")
    lines += [f"    # {_line(key, choice, mask)}" for key, choice in candidate.others]
    return "\n".join(lines)


def shown(text: str, mask: Mask) -> str:
    """Mask a logged text, and cut it to a line that can leave no comment and name no variable."""
    line = one_line(mask(text[:_MASKED_CHARS]), _EXAMPLE_CHARS)
    return "".join(letter for letter in line if letter.isprintable()).replace("${", "$ {")


def _line(key: str, choice: ProposedPath, mask: Mask | None) -> str:
    line = f"{key}: {_scalar(choice.path)}"
    if key == "where":
        return f"{line}  # No other log is judged."
    return f"{line}  # {shown(choice.example, mask)}" if mask and choice.example else line


def _scalar(path: str) -> str:
    # In a path, this can only be inside a quoted name. The config would fill it in as a variable.
    path = path.replace("${", "\\u0024{")
    if _PLAIN.fullmatch(path) and path.lower() not in _NOT_STRINGS:
        return path
    if "'" in path or not path.isprintable():
        return json.dumps(path, ensure_ascii=not path.isprintable())
    return f"'{path}'"
