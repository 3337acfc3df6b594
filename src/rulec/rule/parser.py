"""Rule text to steps. The kernel's parser reads the same expressions by the same table."""

from dataclasses import replace

from rulec.errors import Place, RulecError, SourceError
from rulec.limits import MAX_DEPTH, MAX_SOURCE_CHARACTERS
from rulec.rule.decisions import by_nearest, by_scores, by_sign, written_numbers
from rulec.rule.lexer import Lexeme, lex
from rulec.rule.node import (
    Node,
    apply,
    const,
    depth,
    is_truth,
    label,
    missing,
    named,
    negated,
    outcomes,
    rewrite,
)
from rulec.rule.operators import CHOICE, COMPARISON, INFIX, POWER, PREFIXES, binding_power
from rulec.rule.piecewise import LOOKUP, PIECEWISE, fault_of
from rulec.rule.rule import CLASS, SCORE, VALUE, Function, Rule, Step, score_name, scored_class
from rulec.rule.scope import Scope
from rulec.rule.signature import Signature
from rulec.rule.simplify import without_unused
from rulec.rule.text import RESERVED
from rulec.rule.verify import verify, verify_functions
from rulec.rule.windows import lifted, with_stride_of

_BARE = ""  # The name of a step written as an expression alone.


class Parser:
    def __init__(self, lexemes: list[Lexeme], scope: Scope, end: Place) -> None:
        self.lexemes = [*lexemes, Lexeme("end", "the end", end)]
        self.position = self.nesting = 0
        self.scope = scope
        self.variables: set[str] = set()

    def peek(self, ahead: int = 0) -> Lexeme:
        return self.lexemes[min(self.position + ahead, len(self.lexemes) - 1)]

    def take(self) -> Lexeme:
        self.position += 1
        return self.peek(-1)

    def accept(self, *symbols: str) -> bool:
        found = self.peek().is_symbol(*symbols)
        self.position += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(f"`{symbol}`")

    def unexpected(self, wanted: str) -> SourceError:
        return SourceError(self.peek().place, f"expected {wanted} but found {self.peek().text}")

    def _check_depth(self, levels: int) -> None:
        if levels > MAX_DEPTH:
            raise SourceError(self.peek().place, f"a rule may nest at most {MAX_DEPTH} deep")

    def function(self) -> None:
        """`def name(parameters) = body`, which joins the scope."""
        self.expect("def")
        name = self._name()
        if name.text in RESERVED or name.text in self.scope.functions:
            raise SourceError(name.place, f"{name.text} is already defined")
        self.expect("(")
        parameters = [self._name().text]
        while self.accept(","):
            parameters.append(self._name().text)
        self.expect(")")
        self.expect("=")
        table, self.scope = self.scope, Scope(Signature((), ""))
        variables, self.variables = self.variables, set(parameters)
        self.scope.functions, self.scope.has_windows = table.functions, table.has_windows
        table.functions[name.text] = Function(name.text, tuple(parameters), self.expression())
        self.scope, self.variables = table, variables
        self.accept(";")
        try:
            verify_functions(table.functions.values(), table.has_windows)
        except RulecError as error:
            raise SourceError(name.place, str(error)) from None

    def _name(self) -> Lexeme:
        if self.peek().kind != "name":
            raise self.unexpected("a name")
        return self.take()

    def defaults(self) -> dict[int | None, float]:
        """A line of fills by column; None stands for the answer."""
        self.take()
        found: dict[int | None, float] = {}
        while not found or self.accept(","):
            word = self.take()
            is_answer = word.kind == "name" and word.text == VALUE
            column = None if is_answer else self.scope.leaf(word).column
            self.expect("=")
            place, value = self.peek().place, self._operand()
            if value.op != "const":
                raise SourceError(place, "expected a number")
            found[column] = value.value
        return found

    def statement(self) -> Step:
        self.nesting += 1
        self._check_depth(self.nesting // 2)
        if self.accept("{"):
            step = self.statement()
            self.expect("}")
        else:
            step = self._if_statement() if self._begins_if_statement() else self._assignment()
        self.accept(";")
        self.nesting -= 1
        return step

    def _begins_if_statement(self) -> bool:
        """And not the call if(a, b, c)."""
        if not self.peek().is_symbol("if"):
            return False
        depth = 0
        for ahead in range(1, len(self.lexemes) - self.position):
            lexeme = self.peek(ahead)
            if (depth := depth + lexeme.is_symbol("(") - lexeme.is_symbol(")")) <= 0:
                break
            if depth == 1 and lexeme.is_symbol(","):
                return False
        return True

    def _if_statement(self) -> Step:
        place = self.take().place
        condition = self.expression()
        self.accept("then")
        yes = self.statement()
        if not self.accept("else"):
            guard = condition if yes.guard is None else apply("and", condition, yes.guard)
            return yes._replace(guard=guard)
        no = self.statement()
        if (yes.name, yes.adds) != (no.name, no.adds):
            raise SourceError(place, "both branches must set the same name in the same way")
        return Step(yes.name, apply("if", condition, _unguarded(yes), _unguarded(no)), adds=no.adds)

    def _assignment(self) -> Step:
        start, first = self.position, self.peek()
        if first.kind == "name" and (
            first.text in self.variables or self.scope.is_assignable(first.text)
        ):
            name, sign = self._variable(), self.take()
            if sign.is_symbol("=", "+=", "-="):
                value = self.expression()
                value = negated(value) if sign.text == "-=" else value
                return Step(name, value, adds=sign.text != "=")
            self.position = start
        return Step(_BARE, self.expression())

    def _variable(self) -> str:
        name = self.take().text
        if name != SCORE or not self.accept("["):
            return name
        if (index := self.scope.class_index(self.peek())) is None:
            raise self.unexpected(
                f"one of the classes {', '.join(self.scope.signature.class_names)}"
            )
        self.take()
        self.expect("]")
        return score_name(index)

    def expression(self, at_least: int = CHOICE) -> Node:
        self.nesting += 1
        self._check_depth(self.nesting // 2)
        left, previous, length = self._operand(), 0, 0
        while (symbol := self.peek()).kind == "symbol" and symbol.text in INFIX:
            operator = INFIX[symbol.text]
            if (power := binding_power(operator)) < at_least:
                break
            if power == previous == COMPARISON:
                raise SourceError(symbol.place, "comparisons do not chain; write a < b && b < c")
            self.take()
            self._check_depth(length := length + 1)
            left, previous = self._infix(operator.name, left, power), power
        if at_least == CHOICE and self.accept("?"):
            yes = self.expression()
            self.expect(":")
            left = apply("if", left, yes, self.expression())
        self.nesting -= 1
        return left

    def _infix(self, op: str, left: Node, power: int) -> Node:
        is_test = op in ("eq", "ne") and left.op == "feature"
        if is_test and (test := self.scope.category_test(left.column, self.peek())):
            self.take()
            return test._replace(op=op)
        return apply(op, left, self.expression(min(power + 1, POWER)))

    def _operand(self) -> Node:
        lexeme = self.peek()
        if lexeme.is_symbol(*PREFIXES):
            op, operand = PREFIXES[self.take().text].name, self.expression(POWER)
            is_literal = op == "neg" and operand.op == "const" and operand.value
            return const(-operand.value) if is_literal else apply(op, operand)
        if self.accept("not"):
            return apply("not", self.expression(COMPARISON))
        if self.accept("+"):
            return self.expression(POWER)
        if self.accept("("):
            inner = self.statement() if self._begins_if_statement() else Step("", self.expression())
            if inner.guard is not None:
                raise self.unexpected("`else`")
            self.expect(")")
            return inner.value
        if lexeme.is_symbol("if") and not self._begins_if_statement():
            return self._call()
        if lexeme.kind in ("symbol", "end", "defaults"):
            raise self.unexpected("a number, a column or a function")
        if lexeme.kind == "name" and self.peek(1).is_symbol("("):
            return self._call()
        is_score = lexeme.text == SCORE and self.peek(1).is_symbol("[")
        if lexeme.kind == "name" and (lexeme.text in self.variables or is_score):
            return named(self._variable())
        return self.scope.leaf(self.take())

    def _call(self) -> Node:
        name = self.take()
        self.expect("(")
        if name.text == "argmax" and self.peek().text == SCORE:
            self.take()
            self.expect(")")
            return Node("argmax")
        if name.text in PIECEWISE and name.text not in self.scope.functions:
            return self._table(name)
        callee = (Node("missing"), 1) if name.text == "missing" else self.scope.callee(name.text)
        if callee is None:
            raise self.scope.unknown_function(name)
        args = [self.expression()]
        while self.accept(","):
            args.append(self.expression())
        self.expect(")")
        call, arity = callee
        if len(args) != arity:
            raise SourceError(name.place, f"{name.text} takes {arity} operands, not {len(args)}")
        if call.op == "missing" and args[0].op != "feature":
            raise SourceError(name.place, "missing takes a column")
        return missing(args[0].column) if call.op == "missing" else call._replace(args=tuple(args))

    def _table(self, name: Lexeme) -> Node:
        args = [operand := self.expression()]
        has_categories = name.text == LOOKUP and operand.op == "feature"
        while self.accept(","):
            test = has_categories and self.scope.category_test(operand.column, self.peek())
            self.position += bool(test)
            args.append(test.args[1] if test else self._operand())
            self.expect(":")
            args.append(self._operand())
        self.expect(")")
        if fault := fault_of(table := Node(name.text, tuple(args))):
            raise SourceError(name.place, fault)
        return table


def _unguarded(step: Step) -> Node:
    if step.guard is None:
        return step.value
    return apply("if", step.guard, step.value, const(0) if step.adds else named(step.name))


def parse_rule(text: str, signature: Signature, file: str = "rule") -> Rule:
    """Read what `rulec show` prints, or a rule in the notation of the classic paper."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise RulecError(f"{file} is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    start = Place(file, text, 0)
    scope = Scope(signature)
    parser = Parser(lex(text, start), scope, start.shifted(len(text.rstrip())))
    steps: list[Step] = []
    defaults: dict[int | None, float] = {}
    while (first := parser.peek()).kind != "end":
        if first.is_symbol("def"):
            parser.function()
        elif first.kind == "defaults":
            defaults |= parser.defaults()
        elif steps and steps[-1].name == _BARE:
            raise parser.unexpected("an operator or the end of the rule")
        else:
            steps.append(parser.statement())
            parser.variables.add(steps[-1].name)
            if max(map(depth, steps[-1].expressions)) > MAX_DEPTH:
                raise SourceError(first.place, f"a rule may nest at most {MAX_DEPTH} deep")
            if steps[-1].name == _BARE and len(steps) > 1:
                raise SourceError(first.place, "expected an assignment or an operator here")
    if not steps:
        raise RulecError(f"{file} holds no rule")
    source = signature.source
    features = (replace(f, fill=defaults.get(i, f.fill)) for i, f in enumerate(source.features))
    source = replace(source, features=tuple(features), fallback=defaults.get(None, source.fallback))
    try:
        rule = Rule(source, _answered(steps, source), tuple(scope.functions.values()))
        rule = lifted(rule, with_stride_of(text, signature)) if signature.window else rule
        verify(rule)
    except RulecError as error:
        raise RulecError(f"{file}: {error}") from None
    return without_unused(rule)


def _answered(steps: list[Step], signature: Signature) -> tuple[Step, ...]:
    """The steps, ending in `value` or `class` whatever the writer called the answer."""
    last, n_classes = steps[-1], len(signature.classes)
    if n_classes and scored_class(last.name) is not None:
        return (*steps, Step(CLASS, Node("argmax")))
    if n_classes == 2 and last.name == SCORE:
        return (*steps, by_scores(2))
    ends_in_class = any(end.op == "label" for end in outcomes(last.value))
    is_class = last.name in (CLASS, signature.target) or ends_in_class
    if n_classes == 2 and not is_class and (last.name == _BARE or is_truth(last.value)):
        return (*steps[:-1], by_sign(last.value))
    answer = CLASS if n_classes and is_class else VALUE

    def renamed(node: Node) -> Node:
        return named(answer) if node == named(last.name) else node

    if last.name == CLASS and not n_classes:
        raise RulecError("the rule sets `class`, but the table's task is regression")
    if last.name != answer and any(step.name == answer for step in steps):
        raise RulecError(f"the rule must end in `{answer}`")
    steps = [step.mapped(lambda root: rewrite(root, renamed)) for step in steps]
    steps = [step._replace(name=answer) if step.name == last.name else step for step in steps]
    numbers = written_numbers(signature)
    if n_classes and not is_class:
        return (*steps, by_nearest(numbers))
    return tuple(
        step._replace(value=_as_classes(step.value, numbers)) if step.name == CLASS else step
        for step in steps
    )


def _as_classes(node: Node, numbers: list[float]) -> Node:
    if node.op == "if":
        return apply("if", node.args[0], *(_as_classes(arg, numbers) for arg in node.args[1:]))
    is_class_number = node.op == "const" and node.value in numbers
    return label(numbers.index(node.value)) if is_class_number else node
