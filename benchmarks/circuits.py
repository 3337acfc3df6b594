"""How often `ge` solves Boolean problems from their truth tables.

python benchmarks/circuits.py [--only NAME...] [--seeds 5] [--seconds 20] [--selection NAME]
"""

import argparse
import time
from itertools import product

import numpy as np
from common import print_header, print_row

from rulec import RuleClassifier

GATES = "and_(<e>,<e>) | or_(<e>,<e>) | nand_(<e>,<e>) | nor_(<e>,<e>)"
CHOICES = "and_(<e>,<e>) | or_(<e>,<e>) | not_(<e>) | if_(<e>,<e>,<e>)"


def number(bits):
    return bits @ (1 << np.arange(bits.shape[1]))


def multiplexer(x):
    width = x.shape[1].bit_length() - 1
    return x[np.arange(len(x)), width + number(x[:, :width])]


PROBLEMS = {
    "even-4-parity": (4, GATES, lambda x: x.sum(axis=1) % 2 == 0),
    "even-5-parity": (5, GATES, lambda x: x.sum(axis=1) % 2 == 0),
    "11-multiplexer": (11, CHOICES, multiplexer),
    "7-majority": (7, GATES, lambda x: x.sum(axis=1) > 3),
    "4-bit-comparator": (8, GATES, lambda x: number(x[:, :4]) > number(x[:, 4:])),
}


def grammar_of(n_inputs, operators):
    """In the form of GRAPE's grammars for parity."""
    inputs = " | ".join(f"x[{n}]" for n in range(n_inputs))
    return f"<e> ::= <op> | <x>\n<op> ::= {operators}\n<x> ::= {inputs}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--selection")
    arguments = parser.parse_args()
    print_header("problem", "solved", "median s", "most s", "median nodes", "mean % wrong")
    for name in arguments.only:
        n_inputs, operators, truth = PROBLEMS[name]
        x, rows = np.array(list(product((0, 1), repeat=n_inputs))), []
        for seed in range(arguments.seeds):
            model = RuleClassifier(
                grammar=grammar_of(n_inputs, operators),
                time_limit=arguments.seconds,
                selection=arguments.selection,
                random_state=seed,
            )
            started = time.perf_counter()
            wrong = 100 - 100 * model.fit(x, truth(x)).score(x, truth(x))
            rows.append((wrong, time.perf_counter() - started, model.n_nodes_))
        wrong, seconds, nodes = np.transpose(rows)
        solved = f"{(wrong == 0).sum()} of {len(rows)}"
        print_row(name, solved, np.median(seconds), seconds.max(), np.median(nodes), wrong.mean())


if __name__ == "__main__":
    main()
