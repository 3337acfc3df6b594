"""What a rule in 32 bits holds and does, by the names of the cost model's prices."""

from collections import Counter

from rulec.codegen.costs import UNROLLED_READS, Usage
from rulec.codegen.fixed.integers import WideRule
from rulec.codegen.interface import IntegerRule, scaled
from rulec.rule.node import Node, const
from rulec.rule.piecewise import PIECEWISE
from rulec.rule.rule import Rule
from rulec.rule.simplify import without_unused

_FEW_NAMES = 8  # With more of its own values in use, a rule spills out of the registers.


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


def wide_usage(integers: IntegerRule) -> Usage:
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
    is_tiny = len(rule.used_columns) <= UNROLLED_READS
    return Usage(form, is_tiny, 4 * sum(map(len, tables)), code, counts)
