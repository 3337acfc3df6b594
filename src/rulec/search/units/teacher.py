"""A network too large for the budget, which labels more rows for a small one to learn from."""

from rulec.rule.node import apply, const
from rulec.search.stats.sampling import capped
from rulec.search.teacher.neighbours import Space, with_blended_rows
from rulec.search.units.examples import Examples, Rows
from rulec.search.units.network import Network
from rulec.search.units.shapes import SUM, Shape
from rulec.search.units.structure import Structure
from rulec.search.units.training import Trainer

_RECTIFIED = Shape(apply("max", SUM.node, const(0)), SUM.sums)
TEACHER = Structure((_RECTIFIED, _RECTIFIED), noise=0.1)
TEACHER_WIDTHS = [96, 32]
_NEIGHBOURED_ROWS, _JITTER = 2500, 0.7
_LESSON_ROWS = 12_000


def lessons_from(teacher: Network, trainer: Trainer, steps: int) -> list[Rows]:
    """Trains the teacher. Each member gets its rows, and more between them that it labels."""
    trainer.learn(teacher, steps)
    loss, blends = trainer.loss, []
    for rows in trainer.members:
        near = capped(rows.data, _NEIGHBOURED_ROWS)
        both = with_blended_rows(near, Space(near)(near), _LESSON_ROWS, trainer.rng, (), _JITTER)
        more = both.rows(slice(len(near), None))
        blends.append(Rows(more, loss.targets(more.target)))
    answers = Examples(blends, trainer.operands, teacher).scores(teacher)
    return [
        rows.joined(blend.data, loss.expected(scores))
        for rows, blend, scores in zip(trainer.members, blends, answers, strict=True)
    ]
