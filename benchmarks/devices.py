"""An export's instructions and cycles on emulated microcontrollers."""

import re
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulec.native.footprint import cross_command

FIRMWARE = Path(__file__).resolve().parents[1] / "examples/firmware"
BOARDS = {"cortex-m0": "microbit", "cortex-m4": "mps2-an386"}

_AVR_MAIN = """#include <avr/io.h>
#include <avr/pgmspace.h>
int rule_predict(const {real} *);
static const {real} rows[][{width}] PROGMEM = {{{values}}};
static void put(char c) {{ while (!(UCSR0A & 1 << UDRE0)) {{}} UDR0 = c; }}
static void report(const {real} *x, uint8_t clock) {{
    TCCR1B = clock; TCNT1 = 0;
    rule_predict(x);
    uint16_t ticks = TCNT1;
    put('#');
    for (int shift = 12; shift >= 0; shift -= 4) put("0123456789abcdef"[ticks >> shift & 15]);
    put('\\n');
}}
int main(void) {{
    static {real} x[{width}];
    UCSR0B = 1 << TXEN0;
    for (unsigned i = 0; i < sizeof rows / sizeof *rows; i++) {{
        memcpy_P(x, rows[i], sizeof x);
        report(x, 1 << CS10);
        report(x, 1 << CS12);
    }}
    SMCR = 1;
    __asm__("cli\\n\\tsleep");
}}"""
_ARM_MAIN = """#include <stdint.h>
int rule_predict(const {real} *);
static const {real} rows[][{width}] = {{{values}}};
int main(void) {{
    for (unsigned i = 0; i < sizeof rows / sizeof *rows; i++) rule_predict(rows[i]);
    return 0;
}}"""

_PUSHING_MAIN = """#include "s.h"
#ifdef __AVR__
#include <avr/io.h>
#include <avr/pgmspace.h>
static void put(char c) { while (!(UCSR0A & 1 << UDRE0)) {} UDR0 = c; }
#define CLOCK TCNT1
#define STACK (uint8_t *)SP
#else
#define PROGMEM
#define pgm_read_word(at) *(at)
static void put(char c) {
    register int operation __asm__("r0") = 3;
    register char *argument __asm__("r1") = &c;
    __asm__ volatile("bkpt 0xab" : "+r"(operation) : "r"(argument) : "memory");
}
static uint16_t CLOCK;
#define STACK ({ uint8_t *at; __asm__("mov %0, sp" : "=r"(at)); at; })
#endif
static const int16_t rows[][S_N_FEATURES] PROGMEM = {VALUES};
static void report(uint32_t number) {
    put('#');
    for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[number >> shift & 15]);
    put('\\n');
}
int main(void) {
    static s_state state;
    static REAL sample[S_N_FEATURES];
    uint32_t cycles = 0;
#ifdef __AVR__
    UCSR0B = 1 << TXEN0, TCCR1B = 1 << CS10;
#endif
    volatile uint8_t *const top = STACK;
    for (int depth = 16; depth < 500; depth++) top[-depth] = 0xA5;
    s_reset(&state);
    for (unsigned i = 0; i < sizeof rows / sizeof *rows; i++) {
        for (int k = 0; k < S_N_FEATURES; k++) sample[k] = (int16_t)pgm_read_word(&rows[i][k]);
        CLOCK = 0;
        const int answer = s_push(&state, sample);
        cycles += CLOCK;
        if (answer != S_NOT_READY) report(answer);
    }
    int depth = 499;
    while (top[-depth] == 0xA5) depth--;
    report(cycles), report(sizeof state), report(depth);
#ifdef __AVR__
    SMCR = 1;
    __asm__("cli\\n\\tsleep");
#endif
    return 0;
}"""
_AS_ONE_CALL = """
int rule_predict(const int32_t *x) { static s_state state; return s_push(&state, x); }"""


def _build(folder, main, source, real, rows, command):
    rows = np.nan_to_num(rows).astype(np.int64 if real == "int32_t" else float).tolist()
    values = ",".join("{" + ",".join(map(repr, row)) + "}" for row in rows)
    Path(folder, "main.c").write_text(main.format(real=real, width=len(rows[0]), values=values))
    Path(folder, "rule.c").write_text(source)
    subprocess.run([*command, "-std=c99", "main.c", "rule.c", "-lm"], cwd=folder, check=True)


def _output(command, folder):
    pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    return subprocess.check_output(command, cwd=folder, timeout=120, text=True, **pipes)


def _avr_cycles(source, real, rows):
    """The timer has 16 bits, so a second, slower count says how often it wrapped."""
    with tempfile.TemporaryDirectory() as folder:
        _build(folder, _AVR_MAIN, source, real, rows, cross_command("avr"))
        text = _output(["simavr", "-m", "atmega328p", "-f", "16000000", "a.out"], folder)
    ticks = [int(digits, 16) for digits in re.findall(r"#([0-9a-f]{4})", text)]
    pairs = zip(ticks[::2], ticks[1::2], strict=True)
    return [fine + 65536 * round((256 * coarse - fine) / 65536) for fine, coarse in pairs]


def _arm_calls(source, real, rows, cpu, flags):
    """For each row, each instruction that ran, and whether it jumped."""
    link = ["-nostartfiles", "-T", FIRMWARE / "memory.ld", FIRMWARE / "startup.c"]
    emulator = ["qemu-system-arm", "-M", BOARDS[cpu], "-nographic", "-semihosting", "-singlestep"]
    with tempfile.TemporaryDirectory() as folder:
        _build(folder, _ARM_MAIN, source, real, rows, [*cross_command(cpu), *flags, *link])
        _output([*emulator, "-d", "exec,nochain", "-D", "log", "-kernel", "a.out"], folder)
        listing = _output(["arm-none-eabi-objdump", "-d", "a.out"], folder)
        trace = re.findall(r"\[\w+/(\w+)/.*\] (\w*)", Path(folder, "log").read_text())
    lines = re.findall(r"(?m)^ *(\w+):\t([\w ]+?) *\t(.*)", listing)
    code = {int(at, 16): (len(raw.replace(" ", "")) // 2, text) for at, raw, text in lines}
    calls = [[]]
    for (at, function), (then, _) in pairwise(trace):
        if function in ("main", "reset", "stop"):
            calls += [[]] * bool(calls[-1])
        else:
            size, text = code[int(at, 16)]
            calls[-1].append((text, int(then, 16) != int(at, 16) + size))
    return list(filter(None, calls))


def _arm_cycles(text, has_jumped):
    """By the cores' reference manuals, with no wait states, and with no load overlapped."""
    name = text.split()[0]
    if name.startswith(("push", "pop", "ldm", "stm")):
        own = 2 + text.partition("{")[2].count(",")
    elif name.startswith(("ldr", "str", "mla", "mls", "tbb", "tbh")):
        own = 2 + name.startswith(("ldrd", "strd"))
    else:
        own = 12 if name.startswith(("sdiv", "udiv")) else 1 + (name == "bl")
    return own + 2 * has_jumped


def instructions(source, real, rows, *flags):
    """For each row, on a Cortex-M4."""
    return list(map(len, _arm_calls(source, real, rows, "cortex-m4", flags)))


def cycles(source, real, rows, cpu):
    """For each row. simavr counts them; QEMU does not, so its trace is priced."""
    if cpu == "avr":
        return _avr_cycles(source, real, rows)
    calls = _arm_calls(source, real, rows, cpu, ())
    return [sum(_arm_cycles(*each) for each in call) for call in calls]


class Pushed(NamedTuple):
    answers: list
    cycles: int
    """Of all the pushes, on AVR."""
    state_bytes: int
    stack_bytes: int
    """The deepest that the stack was written."""


def pushed(code, rows, cpu):
    """The answers of an export named s to a recording of 16-bit samples."""
    values = ",".join("{" + ",".join(map(str, row)) + "}" for row in rows.astype(int).tolist())
    main = _PUSHING_MAIN.replace("VALUES", values).replace("REAL", code.terms["real"])
    link = ["-nostartfiles", "-T", FIRMWARE / "memory.ld", FIRMWARE / "startup.c"]
    emulator = ["simavr", "-m", "atmega328p", "-f", "16000000", "a.out"]
    if cpu != "avr":
        emulator = ["qemu-system-arm", "-M", BOARDS[cpu], "-nographic", "-semihosting"]
        emulator += ["-kernel", "a.out"]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"main.c": main, "s.c": code.source, "s.h": code.header}.items():
            Path(folder, name).write_text(text)
        command = [*cross_command(cpu), *link * (cpu != "avr"), "-std=c99", "main.c", "s.c", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        text = _output(emulator, folder)
    *answers, total, state, stack = (
        int(digits, 16) for digits in re.findall(r"#([0-9a-f]{8})", text)
    )
    return Pushed(answers, total, state, stack)


def cycles_a_sample(code, rows, cpu):
    """On average, once every window has begun. `rows` are of a window and some whole hops."""
    length = code.stream.window.length
    if cpu == "avr":
        whole, first = (pushed(code, each, cpu).cycles for each in (rows, rows[:length]))
        return (whole - first) / (len(rows) - length)
    return np.mean(cycles(code.whole + _AS_ONE_CALL, "int32_t", rows, cpu)[length:])


def inputs_for(code, columns, rows):
    """Those rows as the export takes them."""
    return np.column_stack([code.as_input(i, column[rows]) for i, column in enumerate(columns)])
