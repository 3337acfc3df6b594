"""The flash and stack that C takes on a microcontroller, measured with its cross compiler."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rulec.errors import RulecError

TARGETS = {
    "cortex-m0": ("arm-none-eabi", "-mcpu=cortex-m0", "-mthumb"),
    "cortex-m4": (
        "arm-none-eabi",
        "-mcpu=cortex-m4",
        "-mthumb",
        "-mfloat-abi=hard",
        "-mfpu=fpv4-sp-d16",
    ),
    "avr": ("avr", "-mmcu=atmega328p"),
}


class Footprint(NamedTuple):
    flash: int
    """Bytes of code and constants once linked, library routines included."""
    stack: int
    """Bytes, if every one of the source's own functions were active at once."""


def has_cross_compiler(target: str) -> bool:
    return bool(shutil.which(f"{TARGETS[target][0]}-gcc"))


def cross_command(target: str) -> list[str]:
    tools, *flags = TARGETS[target]
    if not has_cross_compiler(target):
        raise RulecError(f"measuring for {target} needs {tools}-gcc, which is not installed")
    return [
        f"{tools}-gcc",
        *flags,
        "-Os",
        "-ffunction-sections",
        "-fdata-sections",
        "-Wl,--gc-sections",
    ]


def footprint(source: str, entries: str | Sequence[str], target: str, *flags: str) -> Footprint:
    """Of everything that these functions need."""
    entry, *others = [entries] if isinstance(entries, str) else entries
    command = [*cross_command(target), "-std=c99", *flags, *(f"-Wl,-u,{name}" for name in others)]
    steps = [
        [*command, "-fstack-usage", "-c", "rule.c"],
        [*command, "-nostartfiles", f"-Wl,-e,{entry}", "rule.o", "-lm", "-o", "rule.elf"],
        [f"{TARGETS[target][0]}-size", "rule.elf"],
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rule.c").write_text(source, encoding="utf-8")
        for step in steps:
            result = subprocess.run(
                step, cwd=folder, capture_output=True, text=True, errors="replace"
            )
            if result.returncode:
                raise RulecError(f"{step[0]} failed: {result.stderr.strip()[-300:]}")
        frames = Path(folder, "rule.su").read_text().splitlines()
    text, data = result.stdout.splitlines()[1].split()[:2]
    return Footprint(int(text) + int(data), sum(int(frame.split("\t")[1]) for frame in frames))
