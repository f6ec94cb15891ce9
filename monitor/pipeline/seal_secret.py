"""Gives a process the deployment's secret, by which replicas know each other's model calls."""

import uuid

from monitor.llm.seal import Seal, new_secret
from monitor.state.rows import SealSecret
from monitor.state.tables import State


def use_seal_secret(state: State, seal: Seal) -> None:
    """Use the secret, if there is one. Of several, all replicas take the first on the topic."""
    first = next(iter(state.seal_secrets.values()), None)
    if first:
        seal.add_secret(first.secret)


async def share_seal_secret(state: State, seal: Seal) -> None:
    """Use the secret, and make it if this is the deployment's first start."""
    if not state.seal_secrets:
        # Under a key of its own, so that replicas which start together replace none.
        offset = await state.seal_secrets.put(uuid.uuid4().hex, SealSecret(secret=new_secret()))
        await state.read_through(offset)
    use_seal_secret(state, seal)
