"""Compiles the regular expressions that are run on logged text."""

from typing import Any


def compile_pattern(pattern: str) -> Any:
    """Compile a pattern with RE2, which never backtracks, so no logged text can make it slow."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        problem = error.args[0].decode(errors="replace")
        raise ValueError(
            f"not an RE2 pattern ({problem}). RE2 has no lookaround or backreferences; try \\b."
        ) from None
