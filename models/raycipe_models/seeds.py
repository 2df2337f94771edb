import hashlib


def derive_seed(*parts: object) -> int:
    """A 63-bit seed that depends on `parts` alone, alike in every process and on every machine."""
    digest = hashlib.blake2b("\x1f".join(map(str, parts)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big") >> 1
