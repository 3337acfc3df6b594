"""What an int32 export costs on a processor, without compiling it.

A cost is a sum of prices. benchmarks/prices.py measures them, and writes prices.json.
"""

import json
from collections import Counter
from functools import cache
from importlib.resources import files
from string import digits
from typing import Any, NamedTuple

from rulec.budget import Cost
from rulec.codegen.fixed.integers import WideRule
from rulec.codegen.interface import IntegerRule, scaled
from rulec.codegen.loops.layout import Layout
from rulec.codegen.loops.program import INVERSE, ROOT, LoopRule, Program
from rulec.rule.node import Node, const
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Rule
from rulec.rule.simplify import without_unused

_UNROLLED_READS = 2  # A compiler makes what it will of so short a loop.
_FEW_NAMES = 8  # With more of its own values in use, a rule spills out of the registers.
_NEAR_SLOTS = 24  # AVR's short addresses reach no more.


class Usage(NamedTuple):
    """What an export holds and does, by the names of the prices."""

    form: str
    is_tiny: bool
    """Whether it has so few inputs that it is harder to foretell, and has its own margin."""
    data_bytes: int
    """Which need no price."""
    bytes: Counter[str]
    cycles: Counter[str]

    def _cost(self, cpu: str, is_bound: bool) -> Cost:
        totals = []
        for name in Cost._fields:
            model = _prices()[cpu][self.form][name]
            total = sum(model["prices"].get(key, 0) * n for key, n in getattr(self, name).items())
            margin, slack = model["bounds"][self.is_tiny] if is_bound else (1, 0)
            totals.append(total * margin + slack)
        return Cost(round(totals[0]) + self.data_bytes, round(totals[1]))

    def estimate(self, cpu: str) -> Cost:
        return self._cost(cpu, False)

    def bound(self, cpu: str) -> Cost:
        """With a margin for the most that the prices were seen to fall short."""
        return self._cost(cpu, True)


@cache
def _prices() -> Any:
    return json.loads(files(__package__).joinpath("prices.json").read_text("utf-8"))


class PriceList(NamedTuple):
    """For a search that adds up prices as it goes."""

    prices: dict[str, float]
    slack: float

    def of(self, name: str) -> float:
        return self.prices.get(name, 0)


def price_list(cpu: str, form: str, what: str, is_bound: bool) -> PriceList:
    model = _prices()[cpu][form][what]
    margin, slack = model["bounds"][False] if is_bound else (1, 0)
    return PriceList({name: margin * price for name, price in model["prices"].items()}, slack)


def usage_of(integers: IntegerRule, gives_scores: bool = False) -> Usage:
    usage = _of_loops(integers.program) if isinstance(integers, LoopRule) else _of_wide(integers)
    if gives_scores:
        n_scores = len(integers.rule.score_names)
        for counts in (usage.bytes, usage.cycles):
            counts.update({"scores": 1, "many scores": n_scores > 1, "score given": n_scores})
    return usage


def _loop_code(program: Program, layout: Layout) -> Counter[str]:
    answer, fields, names = program.answer, layout.fields, set(layout.names)
    code = Counter(["start", *(f"do {name}" for name in names)])
    code.update(f"{name} unit" for name in layout.activations if layout.has_code_loop)
    reading = Counter(f"{name} shift" for name in layout.used_shifts)
    reading["gap"], reading["byte skip"] = layout.n_gaps, layout.skips_a_byte
    for name, field in fields.items():
        if field.size and (names or name not in ("source", "number")):
            own = reading if name in layout.read_fields else code
            own.update({f"{name.rstrip(digits)} field": 1, "later byte": field.size - 1})
    reading["code"] = 1
    ways = ["read's", *[f"{len(program.reads)} reads'"] * (len(program.reads) <= _UNROLLED_READS)]
    code.update({f"{way} {name}": count for way in ways for name, count in reading.items()})
    has_layers, is_wide = bool(program.layers), program.has_wide_slots
    has_contest = program.n_outputs > 1
    flags = {
        "operations": names,
        "values": any(each.gives_value for each in program.operations),
        "root or inverse": names & {ROOT, INVERSE},
        f"{layout.weight_bits}-bit weights": has_layers,
        "layers in a loop": has_layers and layout.has_code_loop,
        "layers and operations": has_layers and names,
        "wide products": has_layers and not program.has_narrow_products and not names,
        "narrow sums": program.has_narrow_sums,
        "narrow biases": has_layers and program.has_narrow_biases,
        "wide slots": is_wide,
        "wide slots and operations": is_wide and names,
        "far slots": layout.n_slots > _NEAR_SLOTS,
        "far slots and layers": layout.n_slots > _NEAR_SLOTS and has_layers,
        "layers compete": program.ends_in_layer and has_contest,
        "layer answers": program.ends_in_layer and not has_contest,
        "limits": answer.limits,
        "threshold": answer.threshold is not None,
        "output shift": answer.shift and answer.threshold is None and not has_contest,
        "output offset": answer.offset and answer.threshold is None,
        "one kind": len(names) == 1,
        "one read and values": len(program.reads) == 1 and len(names) > 1,
        "two kinds of unit": len(layout.activations) > 1,
    }
    code.update(name for name, is_present in flags.items() if is_present)
    return code


def _of_loops(program: Program) -> Usage:
    layout, reads = Layout(program), program.reads
    record = sum(layout.fields[name].size for name in layout.read_fields)
    cycles = Counter({"start": 1, "read": len(reads), "read byte": len(reads) * record})
    cycles["byte down"] = sum(read.down >= 8 for read in reads)
    cycles["read gap"] = len(reads) * layout.n_gaps
    cycles["read shift"] = len(reads) * len(layout.used_shifts)
    cycles["bit down"], cycles["bit up"] = (
        sum(r.down - 8 * (r.down >= 8) for r in reads),
        sum(r.up for r in reads),
    )
    width = "wide slots" if program.has_wide_slots else "narrow slots"
    for operation in program.operations:
        cycles[f"do {operation.name}"] += 1
        cycles[f"operation on {width}"] += 1
        cycles["case passed"] += operation.gives_value * layout.names.index(operation.name)
        cycles["operation beside layers"] += bool(program.layers)
    product = "narrow products" if program.has_narrow_products else width
    for layer in program.layers:
        units, count = layer.weights.shape
        for kind in ("weight", f"{layout.weight_bits}-bit weight", f"weight on {product}"):
            cycles[kind] += units * count
        cycles["weight among mixed units"] += units * count * (len(layout.activations) > 1)
        cycles["weight beside scores"] += units * count * (program.n_outputs > 1)
        cycles["weight in a loop of layers"] += units * count * layout.has_code_loop
        cycles["weight in a wide sum"] += units * count * (not program.has_narrow_sums)
        cycles["unit of a wide sum"] += units * (not program.has_narrow_sums)
        cycles["unit"] += units
        cycles["kept unit"] += units * layout.has_code_loop
        cycles["bit of a unit"] += units * (layer.bias_shift + layer.shift * layout.has_code_loop)
        cycles["layer"] += 1
    form = "layers" if layout.has_code_loop else "one layer"
    if layout.names:
        form = "layers and operations" if program.layers else "operations"
    return Usage(
        form, len(reads) <= _UNROLLED_READS, layout.size, _loop_code(program, layout), cycles
    )


def _kind(node: Node) -> str:
    if node.op == "const":
        whole = abs(int(node.value))
        n_bits = (whole // (whole & -whole or 1)).bit_length()
        return (
            "short constant" if n_bits <= 8 else "16-bit constant" if whole < 2**16 else "constant"
        )
    if node.op in ("lt", "le", "gt", "ge", "eq", "ne"):
        return "comparison"
    return f"call {node.name}" if node.op == "call" else node.op


def _of_wide(integers: IntegerRule) -> Usage:
    rule: Rule = without_unused(integers.rule)
    counts, tables = Counter({"start": 1}), set()
    pending = [root for step in rule.steps for root in step.expressions]
    seen: set[Node] = set()
    while pending:
        if (node := pending.pop()) in seen and node.args:  # A compiler works it out once.
            counts["reused"] += 1
            continue
        seen.add(node)
        counts[_kind(node)] += 1
        if is_table := node.op in PIECEWISE or node.name in PIECEWISE:
            tables.add(node.args[1 + (node.op == "call") :])
            counts["table entry"] += len(node.args) // (2 + (node.op == "call"))
        pending += node.args[: 1 if is_table else None]
    features = rule.signature.features
    counts["input"] = len(rule.filled_columns)
    counts["category"] = len(rule.used_columns) - len(rule.filled_columns)
    counts["gap"] = sum(len(features[c].notation.gap_numbers) for c in rule.filled_columns)
    counts["guard"] = sum(step.guard is not None for step in rule.steps)
    counts["step"], counts["class score"] = len(rule.steps), len(rule.score_names)
    assert isinstance(integers, WideRule)
    shifts = [integers.inner_shifts[c] - integers.input_shifts[c] for c in rule.filled_columns]
    fills = [scaled(features[c].fill, integers.input_shifts[c]) for c in rule.filled_columns]
    # A compiler moves an operand that never differs into the helper.
    way = "alike" if len(set(shifts)) == 1 else "unlike"
    counts.update({f"{way} input": len(shifts), f"{way} inputs": bool(shifts)})
    counts.update(f"fill of a {_kind(const(fill))}" for fill in fills)
    counts["outcome"] = max(counts["label"] - 2, 0)
    counts["one input"] = len(shifts) == 1
    code = counts.copy()
    del code["table entry"]
    helpers = [name for name in code if name.startswith("call") or name in (*PIECEWISE, "input")]
    code.update(f"any {name}" for name in helpers if code[name])
    code.update(f"several {name}" for name in helpers if code[name] > 1)
    long = ("high", "mul", "curve", "log2", "exp2", "sin")
    code["any long product"] = any(code[f"call {name}"] for name in long)
    code["any division"] = any(code[f"call {name}"] for name in ("div", "exp2", "sin"))
    code["any table"] = bool(tables)
    form = "wide list" if counts["outcome"] else "wide"
    if any(counts[f"call {name}"] for name in ("sin", "exp2", "log2", "div")):
        form = "wide functions"
    if counts["name"] > counts["feature"] + _FEW_NAMES:
        form = "wide steps"
    is_tiny = len(rule.used_columns) <= _UNROLLED_READS
    return Usage(form, is_tiny, 4 * sum(map(len, tables)), code, counts)
