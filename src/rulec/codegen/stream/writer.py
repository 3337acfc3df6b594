"""A stream's state and statements in C."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rulec.codegen.expression import CWriter
from rulec.codegen.interface import IntegerRule, gap_codes
from rulec.codegen.names import comment_text
from rulec.codegen.program import Member, RuleWriter
from rulec.codegen.stream.layout import (
    Layout,
    bits_for,
    kept_bytes,
    n_open,
    opening_phase,
    stack_bytes,
    stored_bytes,
    total_range,
    working_bits,
)
from rulec.codegen.stream.program import Stream
from rulec.codegen.stream.state import Field, counter, packed, struct_bytes
from rulec.codegen.templates import render
from rulec.rule.signature import Channel
from rulec.rule.text import number_text
from rulec.signals.channels import in_steps
from rulec.signals.integers import (
    CHANNEL,
    DEVIATION,
    FILTER,
    GREATEST,
    LAG,
    LEVEL,
    LEVEL_BITS,
    NUMBER,
    POINTWISE,
    ROOT,
    RUNNING,
    SUM,
    TOTALS,
    Whole,
    in_order,
)

_WORKING = {16: "int", 32: "int32_t", 64: "int64_t"}
_COMMENT = re.compile(r"/\*.*?\*/")
_OWN_NAMES = ("state", "sample", "answer", "phase", "at", "skipped", "value", "scores")


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class StreamWriter:
    def __init__(self, stream: Stream, rule: RuleWriter, integers: IntegerRule | None) -> None:
        self.stream, self.window, self.rule, self.integers = stream, stream.window, rule, integers
        self.layout, self.macro, self.real = (
            Layout(stream.roots, self.window),
            rule.macro,
            rule.real,
        )
        self.names, self.helpers = rule.names, CWriter(rule.real, rule.prefix, (), rule.names)
        self.take, self.answer = (f"{rule.prefix}_{name}" for name in ("take", "answer"))
        self.names.taken |= {*_OWN_NAMES, "probabilities"}
        self.positions = {c.column: self._position(c) for c in self.window.channels}
        self.variables: dict[Whole, str] = {}
        self.fields: dict[tuple[str, object], Field] = {}
        self._declare_fields()

    def _column_name(self, column: int) -> str:
        return self.window.columns[column].name

    def _position(self, channel: Channel) -> Member:
        own, note = self.window.columns[channel.column], ""
        if channel.column in self.stream.channels:
            low, high, step = (
                f"{math.ldexp(each, -channel.shift):.9g}"
                for each in (channel.low, channel.high, 1 << channel.down)
            )
            gaps = "".join(f"; {number_text(code)} is missing" for code in own.notation.gap_numbers)
            note = f"used, from {low} to {high} in steps of {step}{gaps}"
        return self.rule.member("FEATURE", own.name, note)

    def _name(self, whole: Whole) -> str:
        if whole not in self.variables:
            stem = f"s{len(self.variables) + 1}"
            if whole.op == CHANNEL:
                stem = self._column_name(whole.numbers[0])
            elif whole.op == LAG:
                stem = f"{self._name(whole.args[0])} lag {whole.numbers[0]}"
            elif whole.op in TOTALS:
                stem = f"{whole.op} {self.layout.totals.index(whole) + 1}"
            self.variables[whole] = self.names.new(stem)
        return self.variables[whole]

    def _declare_fields(self) -> None:
        layout, window, fields = self.layout, self.window, self.fields
        for whole in layout.per_sample:
            self._name(whole)
        for whole in layout.handed_over:
            fields["now", whole] = Field(self._name(whole), stored_bytes(whole.low, whole.high))
        for total in layout.totals:
            name, size = self._name(total), stored_bytes(*total_range(total, window))
            fields["now", total] = Field(name, size)
            if older := n_open(total, window) - 1:
                fields["older", total] = Field(self.names.new(f"{name} older"), size, older, False)
        for kept, length in layout.histories.items():
            name = self.names.new(f"{self._name(kept)} past")
            fields["past", kept] = Field(
                name, kept_bytes(kept, layout.per_sample), length, length == 1
            )
        if (longest := max(layout.histories.values(), default=1)) > 1:
            fields["at", None] = counter("at", longest)
        if window.hop > 1:
            fields["phase", None] = counter("phase", window.hop)
        if n_skipped := (window.length - 1) // window.hop:
            fields["skipped", None] = counter("skipped", n_skipped + 1)

    def state_bytes(self, n_outputs: int) -> int:
        output = Field("", 8 if self.real.name == "double" else 4)
        return struct_bytes([output] * n_outputs + packed(self.fields.values()))

    def _helper(self, result: str, stem: str) -> str:
        real = self.real
        values = {"real": real.name, "suffix": real.suffix, "one": 1 << LEVEL_BITS}
        parameters, _, body = render("stream_helpers.c", stem=stem, **values).partition("\n")
        if stem in (ROOT, DEVIATION, LEVEL, FILTER):
            result = self.rule.marked("APART", result)
        body = body.rstrip() if body.count("\n") > 1 else body.strip()
        return self.helpers.helper(result, stem, parameters, body)

    def _operand(self, whole: Whole, bits: int = 16) -> str:
        """At least that wide."""
        if whole.op == NUMBER:
            return f"({whole.low})" if whole.low < 0 else str(whole.low)
        cast = f"({_WORKING[bits]})" * (bits > bits_for(whole.most))
        return cast + self._name(whole)

    def _expression(self, whole: Whole) -> tuple[str, int]:
        """And the bits that it is worked out in."""
        first, bits = whole.args[0], working_bits(whole)
        if whole.op == LAG:
            past = self.fields["past", first]
            index = f"(at - {whole.numbers[0]}u) & {past.length - 1}u" if past.length > 1 else "0"
            return past.place(index), bits
        if whole.op == FILTER:
            return self._filter(whole), 32
        if whole.op == ROOT:
            return f"{self._helper('int32_t', ROOT)}({self._operand(first)})", 32
        if whole.op == DEVIATION:
            count, up = whole.numbers
            operands = f"{', '.join(map(self._operand, whole.args))}, {count}, {up}u"
            return f"{self._helper('int32_t', DEVIATION)}({operands})", 32
        if whole.op == LEVEL:
            low, span = whole.numbers
            return f"{self._helper('int', LEVEL)}({self._operand(first)}, {low}, {span}u)", 16
        words = dict(zip("abc", (self._operand(arg, bits) for arg in whole.args), strict=False))
        words["fewer"] = str(sum(whole.numbers) - 1)
        text = re.sub(r"\b([abc]|fewer)\b", lambda word: words[word[0]], POINTWISE[whole.op].c)
        return re.sub(r"\((\S+) >> 0\)", r"\1", text), 16 if text.endswith("? 1 : 0") else bits

    def _filter(self, whole: Whole) -> str:
        past, taps = (
            self.fields["past", whole.args[0]],
            self.names.new("taps", f"{self.rule.prefix}_"),
        )
        self.rule.has_tables = True
        self.helpers.declarations.append(
            f"static const int8_t {taps}[] {self.macro}_IN_FLASH = "
            f"{{{', '.join(map(str, whole.numbers))}}};"
        )
        history = f"state->{past.name}, at, {past.length - 1}u"
        operands = f"{self._name(whole.args[0])}, {history}, {taps}, {len(whole.numbers)}u"
        return f"{self._helper('int32_t', FILTER)}({operands})"

    def _defined(self, whole: Whole, text: str, bits: int) -> str:
        own = bits_for(whole.most)
        text = f"({_WORKING[own]})({text})" if bits > own else text
        return f"const {_WORKING[own]} {self._name(whole)} = {text};"

    def _combined(self, total: Whole, first: str, second: str) -> str:
        if total.op == SUM:
            return f"{first} + {second}"
        return f"({first} {'>' if total.op == GREATEST else '<'} {second}) ? {first} : {second}"

    def _statements(self, whole: Whole) -> list[str]:
        if whole.op not in (CHANNEL, RUNNING, *TOTALS):
            return [self._defined(whole, *self._expression(whole))]
        field = self.fields["now", whole]
        now, operands = field.place(), list(map(self._operand, whole.args))
        if whole.op == CHANNEL:
            return [*self._reading(whole.numbers[0], field), self._defined(whole, now, 16)]
        if whole.op == RUNNING:
            update = field.store(f"({now} - {operands[1]}) + {operands[0]}")
            return [update, self._defined(whole, now, 16)]
        if whole.op == SUM:
            return [field.store(f"{now} + {operands[0]}")]
        sign = ">" if whole.op == GREATEST else "<"
        return [
            f"if ({operands[0]} {sign} {now}) {{",
            f"    {field.store(operands[0])}",
            "}",
        ]

    def _reading(self, column: int, field: Field) -> list[str]:
        channel, real = self.window.by_column[column], self.real
        value, shift = f"sample[{self.positions[column].name}]", self.stream.shift_of(column)
        codes = self.window.columns[column].notation.gap_numbers
        if self.integers:
            gaps = [f"{self.macro}_MISSING", *gap_codes(codes, shift)]
            tests = [f"{value} != {gap}" for gap in gaps]
        else:
            tests = [f"{self._helper('int', 'is known')}({value}) != 0"]
            tests += (f"{value} != {real.literal(code)}" for code in codes if abs(code) < 1e38)
            value += f" * {real.literal(math.ldexp(1, shift))}" * bool(shift)
            value = f"{self._helper('int32_t', 'nearest')}({value})"
        rails, finer = self._helper("int32_t", "rails"), shift - channel.shift
        if finer > 0:
            value = f"(({value} >> {finer - 1}) >> 1) + (({value} >> {finer - 1}) & 1)"
        elif finer:
            ends = channel.low >> -finer, (channel.high >> -finer) + 1
            value = f"{rails}({value}, {ends[0]}, {ends[1]}) * {1 << -finer}"
        value = f"{rails}({value}, {channel.low}, {channel.high})"
        if origin := channel.origin:
            value = f"{value} {'-+'[origin < 0]} {abs(origin)}"
        value = f"({value}) >> {channel.down}" if channel.down else value
        test = tests[0] if len(tests) == 1 else " && ".join(f"({each})" for each in tests)
        return [f"if ({test}) {{", f"    {field.store(value)}", "}"]

    def _opening(self, total: Whole) -> list[str]:
        field, lines = self.fields["now", total], []
        if older := self.fields.get(("older", total)):
            now = field.place()
            if older.length > 1:
                combined = self._combined(total, older.place("k - 1u"), now)
                loop = f"for (unsigned k = {older.length - 1}u; k > 0u; k--) {{"
                lines = [loop, f"    {older.store(combined, 'k')}", "}"]
            lines.append(f"{older.place()} = {now};")
        start = 0 if total.op == SUM else total.low if total.op == GREATEST else total.high
        return [*lines, f"{field.place()} = {start};"]

    def _openings(self) -> list[str]:
        by_phase: dict[int, list[str]] = defaultdict(list)
        for total in self.layout.totals:
            by_phase[opening_phase(total, self.window)] += self._opening(total)
        lines = [
            "",
            "/* A window's total begins with the first sample whose lags lie inside it. */",
        ]
        if self.window.hop == 1:
            return lines + by_phase[0]
        for phase, own in sorted(by_phase.items()):
            lines += [f"if (phase == {phase}u) {{", *_indented(own), "}"]
        return lines

    def _ending_test(self) -> list[str]:
        window, lines = self.window, [f"answer = {self.answer}(state);"]
        if skipped := self.fields.get(("skipped", None)):
            lines = [
                f"if (state->skipped < {(window.length - 1) // window.hop}u) {{",
                f"    {skipped.store('state->skipped + 1u')}",
                "} else {",
                *_indented(lines),
                "}",
            ]
        if not (phase := self.fields.get(("phase", None))):
            return lines
        return [
            phase.store(f"(phase == {window.hop - 1}u) ? 0u : (phase + 1u)"),
            f"if (phase == {(window.length - 1) % window.hop}u) {{",
            *_indented(lines),
            "}",
        ]

    def _titles(self) -> list[str]:
        rule = self.stream.whole_rule
        names = (rule.signature.features[column].name for column in rule.used_columns)
        return [f"/* {comment_text(name)} */" for name in names]

    def _counters(self, lines: list[str]) -> list[str]:
        """The lines, after the counters that they read."""
        fields = filter(None, (self.fields.get((name, None)) for name in ("phase", "at")))
        read = (
            f
            for f in fields
            if re.search(rf"(?<!>)\b{f.name}\b", _COMMENT.sub("", " ".join(lines)))
        )
        fast = (
            f"const {f.type.replace('uint', 'uint_fast')} {f.name} = state->{f.name};" for f in read
        )
        return [*fast, *lines]

    def _taking(self) -> list[str]:
        """Adds the sample to each feature's totals."""
        layout, lines = self.layout, self._openings()
        eager, pending = set(layout.eager), set(layout.per_sample)

        def statements(whole: Whole) -> Iterator[str]:
            if whole not in pending:
                return
            pending.remove(whole)
            if whole in eager and whole.op != LAG:
                yield self._defined(whole, self.fields["now", whole].place(), 16)
                return
            for arg in () if whole.op == LAG else whole.args:
                yield from statements(arg)
            yield from self._statements(whole)

        for title, root in zip(self._titles(), self.stream.roots, strict=True):
            totals = (whole for whole in in_order([root]) if whole.op in TOTALS)
            if own := [line for total in totals for line in statements(total)]:
                lines += ["", title, *own]
        return self._counters(lines) if layout.totals else []

    def _pushing(self) -> list[str]:
        layout, window, lines = self.layout, self.window, []
        locals_read = {
            *layout.histories,
            *(arg for w in layout.eager if w.op != LAG for arg in w.args),
        }
        for whole in layout.eager:
            own = self._statements(whole)
            if whole.op in (CHANNEL, RUNNING):
                own = own if whole in locals_read else own[:-1]
            elif field := self.fields.get(("now", whole)):
                own.append(field.store(self._name(whole)))
            lines += own
        if layout.totals:
            call = f"{self.take}(state);"
            due = f"(phase % {window.stride}u) == {(window.length - 1) % window.stride}u"
            lines += [f"if ({due}) {{", f"    {call}", "}"] if window.stride > 1 else [call]
        else:
            lines.append("(void)sample;")
        for kept, length in layout.histories.items():
            index = f"at & {length - 1}u" if length > 1 else "0"
            lines.append(self.fields["past", kept].store(self._name(kept), index))
        if at := self.fields.get(("at", None)):
            lines.append(at.store("at + 1u"))
        return self._counters(lines + self._ending_test())

    def _closed(self, total: Whole) -> str:
        field = self.fields["now", total]
        text, bits = field.place(), max(8 * field.size, 16)
        if older := self.fields.get(("older", total)):
            text = self._combined(total, older.place(str(older.length - 1)), text)
        return self._defined(total, text, bits)

    def _ending(self) -> list[str]:
        lines, pending = [], {*self.layout.totals, *self.layout.per_window}
        lines += ["(void)state;"] * (not pending)
        for index, root in enumerate(self.stream.roots):
            for whole in (each for each in in_order([root]) if each in pending):
                lines += [self._closed(whole)] if whole.op in TOTALS else self._statements(whole)
                pending.remove(whole)
            value = self._operand(root)
            if shift := self.integers and self.integers.input_shifts.get(index):
                value = f"(int32_t){value} {f'* {1 << shift}' if shift > 0 else f'>> {-shift}'}"
            cast = f"({self.real.name})" * (not self.integers)
            lines.append(f"x[{self.rule.features[index].name}] = {cast}{value};")
        return lines if self.stream.roots else [*lines, "x[0] = 0;"]

    def _starting(self) -> list[str]:
        lines = []
        for whole in self.layout.channels:
            column = whole.numbers[0]
            fill = self.window.columns[column].fill
            if steps := int(in_steps(np.array(fill), self.window.by_column[column], fill)):
                lines.append(f"{self.fields['now', whole].place()} = {steps};")
        return lines

    def _scales(self) -> list[tuple[str, int, str]]:
        return [
            (
                self.names.new(self._column_name(column), f"{self.macro}_SHIFT_"),
                shift := self.stream.shift_of(column),
                "scaled" if shift else "unscaled",
            )
            for column in self.stream.channels
        ]

    def values(self, rule_scales: list[tuple[str, int, str]]) -> dict[str, object]:
        """For the templates, in place of the rule's own."""
        self.rule.marks.add("APART")
        positions = list(self.positions.values())
        title = (
            f"Positions in a sample. Pass {self.rule.missing_value} for a missing value, which "
            "repeats the one before it. A value beyond its range is read as the nearer end."
        )
        stream = {
            "window": self.window,
            "measures": self.rule.features,
            "taking": self._taking(),
            "fields": [(f.type, f.name, f.length) for f in packed(self.fields.values())],
            "state_bytes": self.state_bytes,
            "stack_bytes": stack_bytes(len(self.stream.roots)),
            "pushing": self._pushing(),
            "ending": self._ending(),
            "starting": self._starting(),
            "declarations": self.helpers.declarations,
            "definitions": self.helpers.definitions,
        }
        outputs = [each for each in rule_scales if not each[0].startswith(f"{self.macro}_SHIFT_")]
        return {
            "stream": stream,
            "n_inputs": f"{self.macro}_N_MEASURES",
            "features": positions,
            "enums": [(title, positions), *self.rule.enums()[1:]],
            "scales": self._scales() + outputs,
        }
