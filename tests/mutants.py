"""Wrong answers made by machine: a solution with one small change."""

import ast
import inspect
import itertools
import re
import textwrap
from copy import copy

import torch
from torch import Tensor

OPERATORS = {
    ast.Add: [ast.Sub, ast.Mult],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add, ast.Div],
    ast.Div: [ast.Mult, ast.FloorDiv],
    ast.FloorDiv: [ast.Mod],
    ast.Pow: [ast.Mult],
    ast.MatMult: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd, ast.BitXor],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq, ast.GtE],
    ast.NotEq: [ast.Eq, ast.Gt],
    ast.In: [ast.NotIn],
}
CONFUSED = [
    ("sum", "mean", "amax"),
    ("any", "all"),
    ("argmax", "argmin"),
    ("max", "min"),
    ("maximum", "minimum"),
    ("abs", "square", "relu"),
    ("relu", "elu", "softplus"),
    ("tanh", "sigmoid"),
    ("log_softmax", "softmax"),
    ("index_add", "index_copy"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
    ("new_zeros", "new_ones"),
    ("casefold", "lower"),
    ("equal", "allclose"),
    ("train", "valid", "test"),
]
# These choose a precision or a device, or guard the library's own use. They state no answer.
PLUMBING = {"double", "float", "long", "detach", "device", "dtype", "strict", "require_memory"}


def changed(node, **fields):
    node = copy(node)
    vars(node).update(fields)
    return node


def variants(node, peers):
    """What a slip could turn this one node into."""
    match node:
        case ast.BinOp(left, op, right):
            yield from (left, right)
            yield from (changed(node, op=other()) for other in OPERATORS.get(type(op), ()))
            if isinstance(op, ast.Sub | ast.Div):
                yield changed(node, left=right, right=left)
        case ast.Compare(ops=[op]):
            yield from (changed(node, ops=[other()]) for other in OPERATORS.get(type(op), ()))
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value)):
            yield ast.Constant(value + 1)
            yield from [ast.Constant(value - 1)] * (value > 0)  # axis -1 is often axis 0
        case ast.Constant(float(value)):
            yield from (ast.Constant(value * 0.9 - 0.01), ast.Constant(value * 1.1 + 0.01))
        case ast.Constant(str(value)) if "->" in value:  # transpose one of einsum's operands
            for pair in re.finditer(r"\w\w\b", value):
                yield ast.Constant(value[: pair.start()] + pair[0][::-1] + value[pair.end() :])
        case ast.Name(name, ast.Load()):
            for group in peers:
                yield from (changed(node, id=x) for x in group if name in group and x != name)
        case ast.Attribute(value, name):
            yield from [value] * (name == "T")
            for group in CONFUSED:
                yield from (changed(node, attr=x) for x in group if name in group and x != name)
        case ast.Call(function, arguments, keywords):
            if getattr(function, "attr", "") not in PLUMBING:
                yield from [function.value] if isinstance(function, ast.Attribute) else []
                yield from arguments[:1]
            for keyword in keywords:
                if keyword.arg not in PLUMBING:
                    yield changed(node, keywords=[x for x in keywords if x is not keyword])
        case ast.List(items) | ast.Tuple(items) if len(items) > 1:
            yield changed(node, elts=items[:-1])
        case ast.AugAssign(target, _, value):
            yield ast.Assign([target], value, lineno=0)
        case ast.For(iter=items):
            for rounds in range(1, 5):
                cut = ast.parse(f"[*{ast.unparse(items)}][:{rounds}]", mode="eval").body
                yield changed(node, iter=cut)
        case ast.While(test, body):
            yield ast.If(test, body, [])


def rewrites(node, peers):
    """A copy of `node` for each change at or below it."""
    if getattr(getattr(node, "func", None), "id", None) in PLUMBING:
        return
    yield from variants(node, peers)
    for field, value in ast.iter_fields(node):
        if isinstance(value, list):
            for i, item in enumerate(value):
                for new in rewrites(item, peers):
                    yield changed(node, **{field: [*value[:i], new, *value[i + 1 :]]})
        elif isinstance(value, ast.AST) and not is_aside(node, field):
            yield from (changed(node, **{field: new}) for new in rewrites(value, peers))


def is_aside(node, field):
    """A signature, an annotation, a docstring or plumbing."""
    docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    plumbing = isinstance(node, ast.keyword) and node.arg in PLUMBING
    return docstring or plumbing or field in ("args", "returns", "annotation")


def source_mutants(function, parameters):
    """Each is named after the line that it changed, as that line now reads."""
    function = inspect.unwrap(function)
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    unpacked = [x for x in ast.walk(tree) if isinstance(x, ast.Tuple) and type(x.ctx) is ast.Store]
    peers = [parameters, *([x.id for x in each.elts if x.id != "_"] for each in unpacked)]
    original = ast.unparse(tree).splitlines()
    for source in dict.fromkeys(map(ast.unparse, rewrites(tree, peers))):
        lines = [a for a, b in zip(source.splitlines(), original, strict=True) if a != b]
        if lines:
            fuel = itertools.count()  # a mutant's `while` may never end
            names = function.__globals__ | {"spend": lambda fuel=fuel: 1 / (5000 - next(fuel))}
            exec(re.sub(r"(?m)^( +)while ", r"\1while spend() and ", source), names)
            yield lines[0].strip(), names[function.__name__]


def argument_mutants(function, parameters, cases):
    """Answers that swap two arguments, or guess one where they should read it."""

    def using(index, guess):
        return lambda *case: function(*case[:index], guess(case), *case[index + 1 :])

    for (i, a), (j, b) in itertools.combinations(enumerate(parameters), 2):
        order = [{i: j, j: i}.get(k, k) for k in range(len(parameters))]
        yield f"{a} and {b} swapped", lambda *case, order=order: function(*(case[k] for k in order))
    for i, name in enumerate(parameters):
        values = [case[i] for case in cases]
        if isinstance(values[0], Tensor):
            yield f"{name} ignored", using(i, lambda case, i=i: torch.ones_like(case[i]))
            for axis in range(values[0].ndim):
                first = using(i, lambda c, i=i, axis=axis: c[i].narrow(axis, 0, 1).expand_as(c[i]))
                yield f"{name} broadcast along axis {axis}", first
            continue
        for value in values:
            yield f"{name} fixed", using(i, lambda case, value=value: value)
        for j, other in enumerate(parameters):
            if isinstance(values[0], int) and isinstance(cases[0][j], Tensor):
                yield (
                    f"{name} from max of {other}",
                    using(i, lambda case, j=j: int(case[j].max()) + 1),
                )
                yield f"{name} from len of {other}", using(i, lambda case, j=j: len(case[j]))


def result_mutants(function, case):
    """Answers with one part a little off, or in a shape that would broadcast to the right one."""
    slips = {
        Tensor: {
            "first row alone": lambda x: x[:1],
            "first column alone": lambda x: x[..., :1],
            "extra axis": lambda x: x[None],
        },
        float: {"a little more": lambda x: 1.02 * x + 0.001},
        str: {"cut short": lambda x: x[:-1]},
    }
    result = function(*case)
    parts = dict(enumerate(result)) if isinstance(result, tuple) else {None: result}
    for place, part in parts.items():
        for name, slip in slips.get(type(part), {}).items():

            def mutant(*case, place=place, slip=slip):
                whole = function(*case)
                if place is None:
                    return slip(whole)
                return *whole[:place], slip(whole[place]), *whole[place + 1 :]

            yield f"result: {name}", mutant


def mutants(exercise):
    """(name, function) pairs. Several may share a name."""
    cases = list(exercise.fixed_cases())
    parameters = list(inspect.signature(exercise.solution).parameters)[: len(cases[0])]
    yield from source_mutants(exercise.solution, parameters)
    yield from argument_mutants(exercise.solution, parameters, cases)
    yield from result_mutants(exercise.solution, cases[0])
