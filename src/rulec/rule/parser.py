"""Rule text to steps. The kernel's parser reads the same expressions by the same table."""

from dataclasses import replace
from functools import cached_property
from itertools import count

from rulec.errors import Place, RulecError, SourceError
from rulec.limits import MAX_DEPTH, MAX_SOURCE_CHARACTERS
from rulec.rule.blocks import flattened
from rulec.rule.decisions import BARE, answered
from rulec.rule.lexer import ASSIGNMENTS, Lexeme, lex
from rulec.rule.node import (
    Node,
    apply,
    const,
    depth,
    missing,
    named,
    negated,
)
from rulec.rule.operators import CHOICE, COMPARISON, INFIX, OR, POWER, PREFIXES, binding_power
from rulec.rule.piecewise import LOOKUP, PIECEWISE, fault_of
from rulec.rule.rule import SCORE, VALUE, Function, Rule, Step, score_name, scored_class
from rulec.rule.scope import Scope
from rulec.rule.signature import Signature
from rulec.rule.simplify import without_unused
from rulec.rule.text import RESERVED
from rulec.rule.verify import verify, verify_functions
from rulec.rule.windows import lifted, with_stride_of


class Parser:
    def __init__(self, lexemes: list[Lexeme], scope: Scope, end: Place) -> None:
        self.lexemes = [*lexemes, Lexeme("end", "the end", end)]
        self.position = self.nesting = 0
        self.scope = scope
        self.variables: set[str] = set()
        """The names that have a value on every path to here."""
        self.assigned: set[str] = set()
        """Those that have one on some path."""
        self.reads_anything = False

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

    def statements(self) -> list[Step]:
        """One statement, or the several of a block."""
        self.nesting += 1
        self._check_depth(self.nesting // 2)
        if self.accept("{"):
            steps = self.statements()
            while not self.accept("}"):
                steps = self.followed(steps, "`}`")
        else:
            steps = self._if_statement() if self._begins_if_statement() else [self._assignment()]
        self.accept(";")
        self.nesting -= 1
        return steps

    def followed(self, steps: list[Step], end: str = "the end of the rule") -> list[Step]:
        """With the next statement. An expression alone neither leads nor follows one."""
        first = self.peek()
        if steps and (steps[-1].name == BARE or first.kind == "end"):
            raise self.unexpected(f"an operator or {end}")
        more = self.statements()
        if max(depth(root) for step in more for root in step.expressions) > MAX_DEPTH:
            raise SourceError(first.place, f"a rule may nest at most {MAX_DEPTH} deep")
        if steps and more[-1].name == BARE:
            raise SourceError(first.place, "expected an assignment or an operator here")
        steps += more
        return steps

    def check_answer(self, steps: list[Step]) -> None:
        for step in steps:
            if step is steps[-1] or scored_class(step.name) is not None:
                self._require_value(step.name, self.peek().place)

    def _require_value(self, name: str, place: Place) -> None:
        if name not in self.variables:
            what = f"`{name}`" if name else "the rule"
            raise SourceError(
                place, f"{what} needs a value on every path; set one first, or add a final else"
            )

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

    def _if_statement(self) -> list[Step]:
        place = self.take().place
        condition = self.expression()
        self.accept("then")
        known = set(self.variables)
        yes = self.statements()
        after_yes, self.variables = self.variables, set(known)
        no = self.statements() if self.accept("else") else []
        self.variables &= after_yes
        names = {step.name for step in yes + no}
        if BARE in names and len(names) > 1:
            raise SourceError(place, "both branches must set a name, or neither")
        steps = flattened(condition, yes, no, known, self._spare_name)
        if steps[0].name == self._spare_name:
            self.assigned.add(self._spare_name)
            del self._spare_name
        return steps

    @cached_property
    def _spare_name(self) -> str:
        taken = {*(lexeme.text for lexeme in self.lexemes), *self.assigned, *self.scope.columns}
        return next(name for n in count(1) if (name := f"test{n}") not in taken)

    def _assignment(self) -> Step:
        start, first = self.position, self.peek()
        is_assignable = first.text in self.variables or self.scope.is_assignable(first.text)
        name, adds, is_negated = BARE, False, False
        if first.kind == "variable" or (first.kind == "name" and is_assignable):
            target, sign = self._variable(), self.take()
            if sign.is_symbol(*ASSIGNMENTS):
                name, adds, is_negated = target, sign.text != "=", sign.text == "-="
            else:
                self.position = start
        if adds:
            self._read(name, first.place)
        value = self.expression()
        self.variables.add(name)
        self.assigned.add(name)
        return Step(name, negated(value) if is_negated else value, adds=adds)

    def _read(self, name: str, place: Place) -> Node:
        if name not in self.variables and not self.reads_anything:
            raise SourceError(place, f"`{name}` needs a value before it is read or changed")
        return named(name)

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
        elif at_least == CHOICE and (condition := self._trailing_condition()):
            left = apply("if", condition, left, self.expression())
        self.nesting -= 1
        return left

    def _trailing_condition(self) -> Node | None:
        """Of `a if c else b`. Without its else, the if begins the next statement."""
        start = self.position
        if self.accept("if") and (condition := self.expression(OR)) and self.accept("else"):
            return condition
        self.position = start
        return None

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
            inner = self._if_value() if self._begins_if_statement() else self.expression()
            self.expect(")")
            return inner
        if lexeme.is_symbol("if") and not self._begins_if_statement():
            return self._call()
        if lexeme.kind in ("symbol", "end", "defaults"):
            raise self.unexpected("a number, a column or a function")
        if lexeme.kind == "name" and self.peek(1).is_symbol("("):
            return self._call()
        is_score = lexeme.text == SCORE and self.peek(1).is_symbol("[")
        is_set = lexeme.text in self.variables or lexeme.text in self.assigned
        if lexeme.kind == "variable" or (lexeme.kind == "name" and (is_set or is_score)):
            return self._read(self._variable(), lexeme.place)
        return self.scope.leaf(self.take())

    def _if_value(self) -> Node:
        """An if / else statement in brackets, where it sets nothing."""
        outer, self.variables = self.variables, self.variables - {BARE}
        first, *rest = self.statements()
        if rest or first.guard is not None or first.name not in self.variables:
            raise self.unexpected("`else`")
        self.variables = outer
        return first.value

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
        else:
            steps = parser.followed(steps)
    if not steps:
        raise RulecError(f"{file} holds no rule")
    parser.check_answer(steps)
    source = signature.source
    features = (replace(f, fill=defaults.get(i, f.fill)) for i, f in enumerate(source.features))
    source = replace(source, features=tuple(features), fallback=defaults.get(None, source.fallback))
    try:
        rule = Rule(source, answered(steps, source), tuple(scope.functions.values()))
        rule = lifted(rule, with_stride_of(text, signature)) if signature.window else rule
        verify(rule)
    except RulecError as error:
        raise RulecError(f"{file}: {error}") from None
    return without_unused(rule)
