import zlib


def deflate(data: bytes) -> bytes:
    return zlib.compress(data, wbits=-15)
