"""Reads the text that `printer.py` writes."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from msnb.ir import dtypes, types
from msnb.ir.errors import CompileError
from msnb.ir.graph import EXITS, REGION_NAMES, Const, Graph, Host, Node, Region, Unset, Value, tick
from msnb.ir.source import SourceFile, Span
from msnb.ir.types import ListType, RefType, RowType, Shape, TensorType, Type
from msnb.ir.verifier import verify

T = TypeVar("T")

MAX_NESTING = 200
MAX_RANK = 64  # as in NumPy
_PART = r"(?:\d[\d.]*+(?:e[+-]\d++)?|inf|nan)"  # of a complex number
_TOKEN = re.compile(rf'#.*|"(?:[^"\\]|\\.)*+"?|->|-?{_PART}[+-]{_PART}j|-?\d[\d.]*e[+-]\d+|-?[\w.]+|\S')
_DTYPES = {dtype.name for dtype in dtypes.ANY}
_NUMBERS = {str(each): each for each in (types.BOOL, types.INT, types.FLOAT)}
_PLAIN_TYPES: dict[str, Type] = {
    str(each): each
    for each in (
        types.BOOL,
        types.INT,
        types.FLOAT,
        types.COMPLEX,
        types.STACK,
        types.OBJECT,
        types.U,
        types.IO,
    )
}
_KEYWORDS = {"True": True, "False": False, "None": None}


def parse(text: str, name: str = "<ir>") -> Graph:
    """The first graph in `text`, with the others as its functions. Bad text raises CompileError."""
    return parse_file(SourceFile(name, tuple(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")))))


def parse_file(file: SourceFile, first_line: int = 1) -> Graph:
    parser = _Parser(file, first_line)
    main = parser.graph()
    while parser.peek():
        start = parser.next_token
        function = parser.graph()
        if main.functions.setdefault(function.name, function) is not function:
            raise parser.error(f"there are two graphs named `{function.name}`", start)
    called = {node.callee for node in main.nodes()}
    if main.name in called - main.functions.keys():  # it is recursive, so it is one of its own functions
        parser.position = 0
        main.functions[main.name] = parser.graph()
    verify(main)
    return main


class _Token(NamedTuple):
    text: str
    line: int
    column: int


class _Parser:
    def __init__(self, file: SourceFile, first_line: int) -> None:
        self.file = file
        self.tokens = [
            _Token(match[0], number, match.start())
            for number, line in enumerate(file.lines[first_line - 1 :], first_line)
            for match in _TOKEN.finditer(line)
            if not match[0].startswith("#")
        ]
        last = self.tokens[-1] if self.tokens else _Token("", min(first_line, len(file.lines)), 0)
        self.tokens.append(_Token("", last.line, last.column + len(last.text)))
        self.position = 0
        self.depth = 0
        self.values: dict[str, Value] = {}
        self.labels: dict[str, int] = {}

    # Tokens

    @property
    def next_token(self) -> _Token:
        return self.tokens[self.position]

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[min(self.position + ahead, len(self.tokens) - 1)].text

    def accept(self, text: str) -> bool:
        found = self.peek() == text
        self.position += found
        return found

    def expect(self, text: str, purpose: str = "") -> None:
        if not self.accept(text):
            raise self.expected(f"`{text}`{purpose}")

    def convert(self, what: str, function: Callable[[str], T]) -> T:
        """Take the next token, as `function` reads it."""
        try:
            with np.errstate(over="raise"):
                result = function(self.peek())
        except (ValueError, KeyError, ArithmeticError):
            raise self.expected(what) from None
        self.position += 1
        return result

    def span(self, token: _Token) -> Span:
        return Span(self.file, token.line, token.column, token.line, token.column + len(token.text))

    def error(self, message: str, token: _Token | None = None) -> CompileError:
        return CompileError.at(self.span(token or self.next_token), message, kind=ValueError)

    def expected(self, what: str) -> CompileError:
        return self.error(f"expected {what}, found " + (f"`{self.peek()}`" if self.peek() else "the end"))

    def listed(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        self.enter(opening)
        items = []
        while self.peek() != closing:
            items.append(item())
            if not self.accept(","):
                break
        self.leave(closing)
        return items

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def enter(self, bracket: str) -> None:
        if self.depth >= MAX_NESTING:
            raise self.error(f"brackets are nested more than {MAX_NESTING} deep")
        self.expect(bracket)
        self.depth += 1

    def leave(self, bracket: str) -> None:
        self.expect(bracket)
        self.depth -= 1

    def word(self) -> str:
        return self.convert("a name", _word)

    # Graphs

    def graph(self) -> Graph:
        self.values, self.labels = {}, {}
        self.expect("graph")
        name = self.word()
        params = self.listed("(", self.definition, ")")
        self.expect("->")
        results = self.listed("(", self.type, ")")
        return Graph(name, self.region(params), tuple(results))

    def region(self, params: list[Value]) -> Region:
        self.enter("{")
        nodes: list[Node] = []
        while not nodes or nodes[-1].op not in EXITS:
            if self.peek() == "}":
                raise self.expected("an exit (yield, break, continue, return or unreachable)")
            nodes.append(self.node())
        self.leave("}")
        return Region(tuple(params), nodes[:-1], nodes[-1])

    def node(self) -> Node:
        outputs = self.separated(self.definition) if self.peek() == "%" else []
        if outputs:
            self.expect("=")
        source = self.span(self.next_token)
        op = self.word()
        attrs: dict[str, Any] = {}
        if self.accept("^"):
            attrs["label"] = self.labels.setdefault(self.word(), tick())
        if op in EXITS:
            inputs = [] if self.peek() == "}" else self.separated(self.operand)
        else:
            inputs = self.listed("(", self.operand, ")")
        while self.peek(1) == "=":
            name = self.word()
            self.expect("=")
            attrs[name] = self.attribute()
        regions = tuple(map(self.named_region, REGION_NAMES.get(op, ())))
        return Node(op, tuple(inputs), tuple(outputs), attrs, regions, source)

    def named_region(self, name: str) -> Region:
        self.expect(name)
        return self.region(self.listed("(", self.definition, ")") if self.peek() == "(" else [])

    def definition(self) -> Value:
        self.expect("%")
        token = self.next_token
        name = self.word()
        if name in self.values:
            raise self.error(f"`%{name}` is defined twice", token)
        self.expect(":", f" and a type, as in `%{name}: float32[2]`")
        self.values[name] = Value(self.type(), None if name.isdigit() else name)
        return self.values[name]

    # Operands

    def operand(self) -> Value:
        if self.accept("%"):
            return self.convert("a value defined above", lambda text: self.values[_word(text)])
        if self.accept("unset"):
            self.expect("(")
            unset = self.within_limits(Unset, self.type())
            self.expect(")")
            return unset
        if self.accept("stack"):
            self.expect("(")
            self.expect(")")
            return Const((), types.STACK)
        if self.peek() == "list":
            empty = Const(None, self.type())
            self.expect("(")
            self.expect(")")
            return empty
        if self.peek() in _DTYPES:
            return self.tensor()
        literal = self.convert("a value or a constant", complex if self.peek().endswith("j") else _literal)
        return Const(None, types.OBJECT) if literal is None else Const(literal)

    def tensor(self) -> Const:
        start = self.next_token
        dtype = self.dtype()
        shape: Any = self.shape() if self.peek() == "[" else ()
        scalar = (lambda text: bool(_KEYWORDS[text])) if dtypes.is_bool(dtype) else dtype.type
        scalar = float if dtype == dtypes.bfloat16.dtype else scalar  # whose own type reads no text
        data = np.array(self.listed("(", lambda: self.convert(f"a {dtype} element", scalar), ")"), dtype)
        if None in shape or len(data) not in (1, math.prod(shape)):
            raise self.error(f"{len(data)} elements do not make a {TensorType(dtype, shape)}", start)
        arrange = np.reshape if len(data) != 1 else lambda one, shape: np.broadcast_to(one[0], shape)
        return Const(self.within_limits(arrange, data, shape))

    def within_limits(self, make: Callable[..., T], *args: Any) -> T:
        try:
            return make(*args)
        except (ValueError, OverflowError):
            raise self.error("this constant is too large", self.tokens[self.position - 1]) from None

    def attribute(self) -> Any:
        if self.peek() == "(":
            return tuple(self.listed("(", self.attribute, ")"))
        if self.accept("host"):
            self.expect("(")
            label = self.word()
            self.expect(")")
            return Host(label)
        return self.word() if self.peek().startswith('"') else self.convert("an attribute's value", _literal)

    # Types

    def type(self) -> Type:
        if self.accept("ref"):
            self.expect("<")
            ref = RefType(self.tensor_type())
            self.expect(">")
            return ref
        if self.accept("rows"):
            self.expect("<")
            indices = self.tensor_type()
            self.expect(",")
            values = self.tensor_type()
            self.expect(",")
            rows = RowType(indices, values, self.shape())
            self.expect(">")
            return rows
        if self.accept("list"):
            self.expect("<")
            is_tensor = self.peek(1) == "["
            item = self.tensor_type() if is_tensor else self.convert("an item's type", _NUMBERS.__getitem__)
            self.expect(">")
            return ListType(item)
        return self.tensor_type() if self.peek(1) == "[" else self.convert("a type", _PLAIN_TYPES.__getitem__)

    def tensor_type(self) -> TensorType:
        return TensorType(self.dtype(), self.shape())

    def dtype(self) -> np.dtype[Any]:
        if self.peek() not in _DTYPES:
            raise self.expected("a dtype, such as float32")
        return self.convert("a dtype", np.dtype)

    def shape(self) -> Shape:
        start = self.next_token
        shape = tuple(self.listed("[", lambda: self.convert("a size or `?`", _size), "]"))
        if len(shape) > MAX_RANK:
            raise self.error(f"a tensor has at most {MAX_RANK} axes, and this has {len(shape):,}", start)
        return shape


def _word(text: str) -> str:
    if text.startswith('"'):
        return str(json.loads(text))
    if not re.fullmatch(r"[\w.]+", text):
        raise ValueError(text)
    return text


def _size(text: str) -> int | None:
    return None if text == "?" else int(np.uint64(text))


def _literal(text: str) -> Any:
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    return int(text) if text.lstrip("-").isdigit() else float(text)
