"""Where an export goes, and writing it."""

from collections.abc import Callable
from pathlib import Path

from rulec import storage
from rulec.codegen.export import MARK, Export, Style
from rulec.codegen.names import check_header_name
from rulec.errors import RulecError
from rulec.exporting.alignment import check_header_kept
from rulec.exporting.checks import Demands, checked_export
from rulec.exporting.self_test import self_test_source
from rulec.exporting.streams import stream_test_source
from rulec.files import PathLike, check_replaceable, write_together
from rulec.model import Model
from rulec.native.compiler import find_compiler


def export_paths(path: PathLike, endings: tuple[str, ...] = (".c", ".h")) -> list[Path]:
    """NAME with each ending, once it is clear that writing them loses nobody's work."""
    stem = Path(path)
    if str(path).endswith("/") or stem.name in ("", ".."):
        raise RulecError(f"{path} is a folder; give the files a name, as in {stem / 'rule'}")
    name = stem.stem if stem.suffix in (".c", ".h") else stem.name
    check_header_name(name)
    paths = [stem.with_name(name + ending) for ending in endings]
    for file in paths:
        check_replaceable(file, f"{file.name}: {MARK}")
    return paths


def export_of(
    model: Model, name: str, type: str, probabilities: bool = False, demands: Demands = Demands()
) -> Export:
    """Checked, though not built."""
    return checked_export(model, name, Style(type, probabilities), demands, runs=False).code


def usual_type(model: Model) -> str:
    return "int32" if model.budget else "double"


def write_export(
    model: Model,
    path: PathLike,
    type: str | None = None,
    probabilities: bool = False,
    header_only: bool = False,
    self_test: bool = False,
    scores: bool = False,
    demands: Demands = Demands(),
    report: Callable[[str], None] = lambda _message: None,
) -> list[Path]:
    """The C is first checked against Python."""
    endings = (".c",) * (not header_only) + (".h",) + ("_test.c",) * self_test
    paths = dict(zip(endings, export_paths(path, endings), strict=True))
    try:
        has_compiler = bool(find_compiler())
    except RulecError:
        if self_test:
            raise RulecError("a self-test needs a C compiler; install one, or set CC") from None
        has_compiler = False
    style = Style(type or usual_type(model), probabilities, header_only, scores)
    name = paths[".h"].stem
    code, elite, notices, checker = checked_export(model, name, style, demands, has_compiler)
    unbuilt = "The C was not run, since there is no C compiler. Its arithmetic passes in NumPy."
    for notice in notices if has_compiler else [unbuilt, *notices]:
        report(notice)
    if demands.like:
        check_header_kept(paths[".h"], code.header, storage.checksum_of(demands.like))
    texts = {".c": code.source, ".h": code.header}
    if self_test:
        texts["_test.c"] = (
            self_test_source(checker, elite)
            if elite
            else stream_test_source(code, checker.judge.tolerance)
        )
    write_together({file: texts[ending] for ending, file in paths.items()})
    return list(paths.values())
