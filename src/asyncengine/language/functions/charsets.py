"""Character encodings, by the names and aliases that IANA has registered."""

import codecs
from functools import cache
from typing import Final

from asyncengine.language.functions.function import FunctionError

# Python's name, then IANA's. Python's own aliases would let in names that OpenTofu refuses.
_NAMES: Final = """
utf-8 utf-8 csutf8
utf-16 utf-16 csutf16
utf-16-be utf-16be csutf16be
utf-16-le utf-16le csutf16le
ascii us-ascii us csascii ansi_x3.4-1968 ansi_x3.4-1986 iso-ir-6 iso_646.irv:1991 iso646-us ibm367 cp367
iso8859-1 iso-8859-1 iso_8859-1 iso_8859-1:1987 iso-ir-100 latin1 l1 csisolatin1 ibm819 cp819
iso8859-2 iso-8859-2 iso_8859-2 iso_8859-2:1987 iso-ir-101 latin2 l2 csisolatin2
iso8859-3 iso-8859-3 iso_8859-3 iso_8859-3:1988 iso-ir-109 latin3 l3 csisolatin3
iso8859-4 iso-8859-4 iso_8859-4 iso_8859-4:1988 iso-ir-110 latin4 l4 csisolatin4
iso8859-5 iso-8859-5 iso_8859-5 iso_8859-5:1988 iso-ir-144 cyrillic csisolatincyrillic
iso8859-6 iso-8859-6 iso_8859-6 iso_8859-6:1987 iso-ir-127 arabic csisolatinarabic ecma-114 asmo-708
iso8859-6 iso-8859-6-e iso_8859-6-e csiso88596e iso-8859-6-i iso_8859-6-i csiso88596i
iso8859-7 iso-8859-7 iso_8859-7 iso_8859-7:1987 iso-ir-126 greek greek8 csisolatingreek elot_928 ecma-118
iso8859-8 iso-8859-8 iso_8859-8 iso_8859-8:1988 iso-ir-138 hebrew csisolatinhebrew
iso8859-8 iso-8859-8-e iso_8859-8-e csiso88598e iso-8859-8-i iso_8859-8-i csiso88598i
iso8859-9 iso-8859-9 iso_8859-9 iso_8859-9:1989 iso-ir-148 latin5 l5 csisolatin5
iso8859-10 iso-8859-10 iso_8859-10:1992 iso-ir-157 latin6 l6 csisolatin6
iso8859-13 iso-8859-13 csiso885913
iso8859-14 iso-8859-14 iso_8859-14 iso_8859-14:1998 iso-ir-199 latin8 l8 iso-celtic csiso885914
iso8859-15 iso-8859-15 iso_8859-15 latin-9 csiso885915
iso8859-16 iso-8859-16 iso_8859-16 iso_8859-16:2001 iso-ir-226 latin10 l10 csiso885916
cp037 ibm037 cp037 ebcdic-cp-us ebcdic-cp-ca ebcdic-cp-wt ebcdic-cp-nl csibm037
cp437 ibm437 cp437 437 cspc8codepage437
cp850 ibm850 cp850 850 cspc850multilingual
cp852 ibm852 cp852 852 cspcp852
cp855 ibm855 cp855 855 csibm855
cp858 ibm00858 cp00858 ccsid00858 pc-multilingual-850+euro csibm00858
cp860 ibm860 cp860 860 csibm860
cp862 ibm862 cp862 862 cspc862latinhebrew
cp863 ibm863 cp863 863 csibm863
cp865 ibm865 cp865 865 csibm865
cp866 ibm866 cp866 866 csibm866
cp1140 ibm01140 cp01140 ccsid01140 ebcdic-us-37+euro csibm01140
cp874 windows-874 cswindows874
koi8-r koi8-r cskoi8r
koi8-u koi8-u cskoi8u
mac-roman macintosh mac csmacintosh
cp932 shift_jis ms_kanji csshiftjis
euc-jp euc-jp cseucpkdfmtjapanese extended_unix_code_packed_format_for_japanese
iso2022-jp-ext iso-2022-jp csiso2022jp
cp949 euc-kr cseuckr
gbk gbk cp936 ms936 windows-936 csgbk
gb18030 gb18030 csgb18030
hz hz-gb-2312
big5hkscs big5 csbig5
"""


@cache
def _codecs() -> dict[str, str]:
    rows = [line.split() for line in _NAMES.strip().splitlines()]
    rows += [[f"cp{page}", f"windows-{page}", f"cswindows{page}"] for page in range(1250, 1259)]
    return {name: codec for codec, *names in rows for name in names}


def _codec(name: str) -> str:
    codec = _codecs().get(name.strip().lower())
    if codec is None:
        raise FunctionError("this is not the IANA name of a supported encoding", 1, detail=f'"{name}"')
    return codec


def encode_text(text: str, encoding: str) -> bytes:
    codec = _codec(encoding)
    if codec == "utf-16":
        return codecs.BOM_UTF16_BE + text.encode("utf-16-be")
    try:
        data = text.encode(codec)
    except UnicodeError:
        raise FunctionError("the text has a character that the encoding lacks", 0) from None
    return data.removesuffix(b"~}") if codec == "hz" and not text[-1:].isascii() else data


def decode_text(data: bytes, encoding: str) -> str:
    codec = _codec(encoding)
    if codec == "utf-16" and not data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        codec = "utf-16-be"
    text = data.decode(codec, errors="replace")
    has_gap = codec.startswith("iso8859") and codec not in ("iso8859-1", "iso8859-9")
    if "\ufffd" in text or (has_gap and any(0x80 <= byte < 0xA0 for byte in data)):
        raise FunctionError("the decoded bytes are not valid in the encoding", 0)
    return text
