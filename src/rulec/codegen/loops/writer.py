"""A program's table, and the loops that run it, in C."""

from textwrap import wrap

from rulec.codegen.fixed.writer import IntegerWriter
from rulec.codegen.loops.layout import END, Layout, Record
from rulec.codegen.loops.program import (
    INVERSE,
    LOG_WHOLE_BITS,
    PICK,
    ROOT,
    SCORE,
    STORE,
    TIMES,
    Layer,
    LoopRule,
    Operation,
    Read,
)
from rulec.codegen.templates import render

_BYTES_PER_LINE = 16
_NOTES = {
    TIMES: "sum += {number} * v{source}",
    STORE: "the sum's high bits + {number}",
    SCORE: "the sum is the next class's score",
    PICK: "class {number} if v{source}",
    "max": "max(v{source}, {number})",
    "min": "min(v{source}, {number})",
    "above": "v{source} > {number}",
    "at_most": "v{source} <= {number}",
    "equal": "v{source} == {number}",
    "product": "v{source} * v{number}",
    ROOT: "sqrt(v{source} + {number})",
    INVERSE: "1 / (v{source} + {number})",
    "log": "log2(v{source} + {number})",
}


class LoopWriter(IntegerWriter):
    def __init__(self, integers: LoopRule, prefix: str, gives_scores: bool) -> None:
        super().__init__(integers, integers.rule, prefix)
        self.program, self.layout = integers.program, Layout(integers.program)
        self.gives_scores = gives_scores
        codes = [END, *self.layout.codes]
        self.codes = {name: self.names.new(name, f"{self.macro}_DO_") for name in codes}
        definitions = (f"#define {code} {n}u" for n, code in enumerate(self.codes.values()))
        self.declarations += ["\n".join(definitions)] * self.layout.has_code_loop
        self.has_tables = True

    def _fetcher(self, size: int) -> str:
        """A function that takes the next so many bytes; more than one make a signed number."""
        kind = "uint8_t" if size == 1 else "int" if size == 2 else "int32_t"
        values = {"size": size, "type": kind, "macro": self.macro}
        if size > 1:
            high = f"{'(int8_t)' * (size == 2)}{self._fetcher(size - 1)}(at)"
            values |= {"high": high, "byte": self._fetcher(1)}
        stem, body = f"next {size} byte{'s' * (size > 1)}", render("fetch.c", **values).rstrip()
        return self.helper(self.marked("INLINE", kind), stem, "const uint8_t **at", body)

    def _field(self, name: str) -> str:
        size, is_signed, constant = self.layout.fields[name]
        if not size:
            return f"{constant}{'u' * (self._type(name)[0] == 'u')}"
        return f"{'(int8_t)' * (size == 1 and is_signed)}{self._fetcher(size)}(&at)"

    def _type(self, name: str) -> str:
        size, is_signed, constant = self.layout.fields[name]
        if name in ("low", "number") or is_signed or constant > 255:
            return "int32_t" if size > 2 or abs(constant) >= 2**15 else "int"
        return "uint_fast8_t"

    def _column(self) -> str:
        first = self.layout.fields["column"].constant
        return (
            f"i + {first}u".removesuffix(" + 0u")
            if self.layout.are_in_order
            else self._field("column")
        )

    def _weight(self) -> str:
        size = self.layout.weight_bits // 8
        return f"{'(int8_t)' * (size == 1)}{self._fetcher(size)}(&at)"

    def _output(self, total: str) -> str:
        shift, offset = self.program.answer[:2]
        total = f"(int32_t){total}" if self.program.has_narrow_sums and total == "total" else total
        if shift:
            total = f"({total} * {2**shift})" if shift > 0 else f"({total} >> {-shift})"
        return f"{total} {'+-'[offset < 0]} {abs(offset)}" if offset else total

    def _note(self, source: object, slot: int) -> str:
        match source:
            case Read(column=column):
                return f"v{slot} = {self.rule.signature.features[column].name}"
            case Operation():
                return f"v{slot} = " * source.gives_value + _NOTES[source.name].format(
                    **source._asdict()
                )
            case Layer(activation, first, weights):
                span = f"v{first} to v{first + weights.shape[1] - 1}"
                bits = self.layout.weight_bits
                return f"{activation} sums of {span}: each a bias, then {bits}-bit weights"
        return "" if source is None else f"v{slot}"

    def _lines(self, record: Record, slot: int) -> list[str]:
        cells = [*[self.codes.get(record.code)] * bool(record.code), *map(str, record.data)]
        lines = wrap(" ".join(f"{cell}," for cell in cells), 5 * _BYTES_PER_LINE) or [""]
        note = self._note(record.source, slot)
        lines[-1] = f"{lines[-1]} {self.comment(note) if note else ''}".strip()
        return lines

    def _table(self) -> list[str]:
        lines, slot = [], 0
        for record in self.layout.records():
            lines += self._lines(record, slot)
            slot += record.gives_value
        return [
            "/* The rule. v0, v1 and so on are its values, each in its own scale. */",
            f"static const uint8_t table[] {self.macro}_IN_FLASH = {{",
            *(f"    {line}" for line in [*lines, *["0"] * (not self.layout.size)]),
            "};",
        ]

    def scores(self) -> list[str]:
        """The loops write several to the caller's array themselves."""
        return [] if len(self.rule.score_names) > 1 else [self.real.literal(0), "score"]

    def body(self) -> tuple[list[str], str]:
        program, layout, answer = self.program, self.layout, self.program.answer
        has_contest = program.n_outputs > 1
        unvalued = [name for name in layout.names if name in (TIMES, SCORE, PICK)]
        # A root and an inverse share their code, as the last case.
        shared = [name for name in layout.names if name in (ROOT, INVERSE)]
        valued = [name for name in layout.names if name not in (*unvalued, *shared)] + shared[:1]
        picks = bool(self.classes) and answer.threshold is None
        text = render(
            "loops.c",
            **vars(layout),
            macro=self.macro,
            byte=self._fetcher(1),
            field=self._field,
            type=self._type,
            column=self._column,
            weight=self._weight,
            output=self._output,
            code=self.codes.get,
            slot="int32_t" if program.has_wide_slots else "int",
            counter="uint_fast8_t" if len(program.reads) < 256 else "unsigned",
            n_reads=len(program.reads),
            n_classes=f"{self.macro}_N_CLASSES",
            bits=program.bits,
            bias="int" if program.has_narrow_biases else "int32_t",
            total="int" if program.has_narrow_sums else "int32_t",
            has_narrow_products=program.has_narrow_products,
            log_bits=program.bits - LOG_WHOLE_BITS,
            valued=valued,
            unvalued=unvalued,
            keeps_units=layout.has_code_loop,
            has_contest=has_contest,
            layers_compete=has_contest and program.ends_in_layer,
            total_is_answer=program.ends_in_layer and not has_contest,
            gives_scores=self.gives_scores,
            first_class=self.classes[(answer.outcomes or [0])[0]].name if picks else None,
        )
        lines, total = (
            self._table() + text.splitlines(),
            "total" if program.ends_in_layer else "sum",
        )
        if picks:
            return lines, "(int)best"
        if answer.limits:
            for end, sign in zip(answer.limits, "<>", strict=True):
                lines += [f"if ({total} {sign} {end}) {{", f"    {total} = {end};", "}"]
        if answer.threshold is None:
            return lines, self._output(total)
        lines += [f"const int32_t score = {self._output(total)};"] * self.gives_scores
        no, yes = (self.classes[index].name for index in answer.outcomes)
        return lines, f"({total} > {answer.threshold}) ? {yes} : {no}"
