"""What a program of loops holds and does, by the names of the cost model's prices."""

from collections import Counter
from string import digits

from rulec.codegen.costs import UNROLLED_READS, Usage
from rulec.codegen.loops.layout import Layout
from rulec.codegen.loops.program import INVERSE, ROOT, Program

_NEAR_SLOTS = 24  # AVR's short addresses reach no more.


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
    ways = ["read's", *[f"{len(program.reads)} reads'"] * (len(program.reads) <= UNROLLED_READS)]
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


def loop_usage(program: Program) -> Usage:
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
        form, len(reads) <= UNROLLED_READS, layout.size, _loop_code(program, layout), cycles
    )
