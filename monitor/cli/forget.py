import asyncio
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, JsonOption, read_config
from monitor.cli.outputs import write_text
from monitor.cli.sources import SECTIONS, connect, review_database
from monitor.errors import UsageError, require_extra
from monitor.privacy.redaction import Redactor
from monitor.store.selection import spellings


def forget(
    config_path: ConfigOption = None,
    user: Annotated[str, typer.Option(metavar="ID", help="The id of the user to forget.")] = "",
    session: Annotated[
        str, typer.Option(metavar="ID", help="The id of a session to forget instead.")
    ] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be deleted, and delete nothing.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Delete what is stored of one user or session, and say what could not be reached.

    Exits with 1 if the database or the checkpoints were not reached.
    """
    if bool(user.strip()) == bool(session.strip()):
        raise UsageError("Name whom to forget with either --user ID or --session ID.")
    config = read_config(config_path, *SECTIONS)
    require_extra("review", "sqlalchemy", "alembic")
    from monitor.operations import forget as forgetting
    from monitor.reviewing.forgetting import Forgotten, Subject

    ids = spellings(user.strip() or session.strip(), Redactor(config.privacy).pseudonym)
    subject = Subject("user" if user.strip() else "session", ids)

    async def work() -> Forgotten:
        async with review_database(config) as database:
            return await forgetting.forget(config, database, connect(config), subject, dry_run)

    report = asyncio.run(work())
    write_text(None, (report.model_dump_json() if as_json else report.describe()) + "\n")
    raise typer.Exit(0 if report.complete else 1)
