"""Users' text as C identifiers, strings and comments."""

import re
import unicodedata

from rulec.errors import RulecError

LIBM = "acos asin atan atan2 cos exp fabs floor log log10 pow sin sqrt tan tanh".split()  # noqa: SIM905
# Keywords of C and C++, lower-case macros of common compilers, and what the templates use.
_RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
    complex errno far i386 imaginary linux math_errhandling mips near pascal signgam sparc stderr
    stdin stdout sun unix vector int32_t int64_t uint32_t uint64_t
    isfinite k p x
""".split()  # noqa: SIM905
# Those of ISO C, and those that C libraries and Arduino include from them by a bare name.
_STANDARD_HEADERS = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal stdalign
    stdarg stdatomic stdbit stdbool stdckdint stddef stdfix stdint stdio stdlib stdnoreturn string
    tgmath threads time uchar wchar wctype
    _ansi alloca arduino binary endian fcntl features malloc memory newlib pthread reent sched
    stdc-predef stdint-gcc strings syslimits unistd
""".split()  # noqa: SIM905


def check_header_name(name: str) -> None:
    if not name or not name.isprintable() or set(name) & set("\"'\\?*"):  # #include has no escapes.
        raise RulecError(f"{name!r} cannot name a C header; avoid quotes, \\, ? and *")
    if name.lower() in _STANDARD_HEADERS:
        raise RulecError(
            f"{name}.h would hide the system's own header; name the export {name}_rule"
        )


class Names:
    """Hands out distinct identifiers that resemble the given names."""

    def __init__(self, *taken: str) -> None:
        self.taken = {*_RESERVED, *LIBM, *(f"{name}f" for name in LIBM), *taken}

    def new(self, text: str, prefix: str = "") -> str:
        """In lower case, or in upper case after an upper-case prefix."""
        word = re.sub(r"[^a-z0-9]+", "_", _ascii(text).lower()).strip("_")[:40].rstrip("_")
        word = word or "unnamed"
        base = prefix + (word.upper() if prefix.isupper() else word)
        base = f"v_{base}" if base[0].isdigit() else base
        name, copy = base, 1
        while name in self.taken:
            name = f"{base}_{(copy := copy + 1)}"
        self.taken.add(name)
        return name


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def symbol_prefix(file_stem: str) -> str:
    word = re.sub(r"[^A-Za-z0-9]+", "_", _ascii(file_stem)).strip("_")
    return word if word[:1].isalpha() else f"rule_{word}".rstrip("_")


def string_literal(text: str) -> str:
    """Plain ASCII whatever the text, with no trigraph."""
    escaped = (
        f"\\{chr(byte)}" if byte in b'"\\?' else chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'


def comment_text(text: str) -> str:
    """One line that can neither end its comment nor join the next line to it."""
    text = "".join(char if char.isprintable() else " " for char in text)
    text = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
    return re.sub(r"\\(?=\s*$)", r"\\.", text)
