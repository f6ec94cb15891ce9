"""One app's themes as the state topic holds them. Reading them needs no optional package."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from monitor.messages import Theme


class StoredThemes(BaseModel):
    """No part of it rests on fewer than five people."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    version: Literal[1]
    themes: list[Theme]
    centres: bytes  # Little-endian 16-bit floats, a row for each theme.
    sample_size: int
    numbered: int
