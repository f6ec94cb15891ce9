"""Recognises a Result that was published twice, as happens after a scorer's crash."""

from dataclasses import dataclass, field
from hashlib import blake2b

_DIGEST_BYTES = 7
_BUCKETS = 32
_IDS_PER_BUCKET = 160  # So about 5,000 ids are remembered.


@dataclass(slots=True)
class SeenIds:
    buckets: dict[int, bytes] = field(default_factory=dict)

    def add(self, result_id: str) -> bool:
        """Remember an id, and say whether it is new."""
        digest = blake2b(result_id.encode(), digest_size=_DIGEST_BYTES).digest()
        number = digest[0] % _BUCKETS
        bucket = self.buckets.get(number, b"")
        if digest in bucket:
            return False
        self.buckets[number] = bucket[-_IDS_PER_BUCKET * _DIGEST_BYTES :] + digest
        return True
