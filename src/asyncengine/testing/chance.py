"""Random draws that depend only on what they are about, and never on the order in which they are made."""

from hashlib import blake2b


def digest(subject: str) -> str:
    """32 hexadecimal digits."""
    return blake2b(subject.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def fraction(subject: str) -> float:
    """Uniform, above 0 and below 1."""
    return (int(digest(subject)[:13], 16) + 0.5) / 16**13
