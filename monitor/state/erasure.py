"""Tells every worker of new tombstones, and rewrites the rows that quote what they cover.

The only logged words on the state topic are the names of themes.
"""

from monitor.privacy.tombstones import Tombstones
from monitor.state.tables import State
from monitor.themes.stored import StoredThemes


async def share(state: State, tombstones: Tombstones) -> None:
    await state.forgotten.add(tombstones.hashes)
    for key, themes in renamed_themes(state, tombstones).items():
        await state.themes.put(key, themes)
    for key, copy in list(state.alert_copies.items()):
        cleaned = tombstones.clean_alert(copy.alert)
        if cleaned != copy.alert:
            await state.alert_copies.put(key, copy.model_copy(update={"alert": cleaned}))


def renamed_themes(state: State, tombstones: Tombstones) -> dict[str, StoredThemes]:
    """Return the rows in which a theme's name was forgotten, each as it should now be."""
    renamed = {}
    for key, stored in state.themes.items():
        cleaned = [tombstones.clean_theme(theme) for theme in stored.themes]
        if cleaned != stored.themes:
            renamed[key] = stored.model_copy(update={"themes": cleaned})
    return renamed
