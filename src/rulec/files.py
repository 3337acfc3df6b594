"""Reading users' text, writing without loss, and finding the shipped files."""

import os
import secrets
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from rulec.errors import RulecError

type PathLike = str | os.PathLike[str]


def shipped(folder: str) -> Path:
    """grammars/ or templates/: inside an installed package, or at the top of a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parents[1] / folder


@contextmanager
def reading(path: PathLike) -> Iterator[BinaryIO]:
    try:
        with Path(path).open("rb") as file:
            yield file
    except OSError as error:
        raise RulecError(f"cannot read {path}: {error.strerror}") from None


def read_bytes(path: PathLike, limit: int = -1) -> bytes:
    with reading(path) as file:
        content = file.read(limit + 1 if limit >= 0 else -1)
    if 0 <= limit < len(content):
        raise RulecError(f"{path} is larger than the limit of {limit:,} bytes")
    return content


def decode(content: bytes, name: PathLike) -> str:
    """By its byte-order mark, else as UTF-8, else as Windows-1252."""
    from bs4.dammit import UnicodeDammit

    # Latin-1 takes any bytes, so the library never gets as far as guessing.
    found = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252", "latin-1"])
    text = (found.unicode_markup or "").rstrip("\0")  # A logger that lost power leaves these.
    if found.original_encoding == "latin-1" or "\0" in text:
        raise RulecError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252")
    return text


def text_blocks(file: BinaryIO, start: bytes, size: int, name: PathLike) -> Iterator[str]:
    """`start` and the rest of the file, as whole lines that end in \\n. Only a small file gives a
    block of under `size` bytes, so that each is enough to judge its columns by."""
    mark = start[:2] if start[:2] in (BOM_UTF16_LE, BOM_UTF16_BE) else b""
    block, unfinished = start[len(mark) :] + _lines(file, size, len(start), mark), ""
    while True:
        following = _lines(file, size, 0, mark)
        is_last = len(following) < size
        text = unfinished + decode(mark + block + following * is_last, name)
        text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        if is_last:
            yield text
            return
        if not (end := text.rfind("\n") + 1):
            raise RulecError(f"{name} has a line longer than the limit of {size:,} bytes")
        block, unfinished = following, text[end:]
        yield text[:end]


def _lines(file: BinaryIO, size: int, already: int, is_wide: bytes) -> bytes:
    """At least `size` bytes if there are so many, ending with a whole character."""
    block = bytearray(file.read(size) + file.readline(size))
    while not is_wide and block[-1:] >= b"\x80" and (byte := file.read(1)):
        block += byte
    return bytes(block) + file.read((already + len(block)) % 2 if is_wide else 0)


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot be written, before any work is spent on its content."""
    path = Path(path)
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises when a parent is unreadable
        raise RulecError(f"cannot write {path}: it is a folder")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise RulecError(f"cannot write {path}: {folder} is not a writable folder")
    if sys.platform == "win32" and path.is_file():
        try:
            path.replace(path)  # Changes nothing, and fails where replacing it would.
        except OSError:
            raise RulecError(
                f"cannot write {path}: it is read-only, or open in another program"
            ) from None


def check_replaceable(path: PathLike, mark: str) -> None:
    """A file is replaced only if it begins with the mark that rulec puts in files of its kind."""
    check_writable(path)
    if Path(path).is_file() and (start := _start_of(path)) and mark.encode() not in start:
        raise RulecError(
            f"{path} was not written by rulec for this purpose; move it, or choose another name"
        )


def _start_of(path: PathLike) -> bytes:
    with reading(path) as file:
        return file.read(400)


def write_atomically(path: PathLike, text: str) -> None:
    """Leave either the old file or the whole new one."""
    write_together({Path(path): text})


def write_together(texts: Mapping[Path, str]) -> None:
    """No file is replaced until all are on the disk, so a full one leaves no mismatched set."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in texts.items():
            check_writable(path)
            if path.exists() and not path.is_file():  # A device or pipe is not replaced.
                path.write_text(text, encoding="utf-8")
                continue
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = drafts[target] = target.with_name(f".rulec-{secrets.token_hex(6)}")
            with draft.open("x", encoding="utf-8", newline="\n") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise RulecError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
