"""Show a lowered expression as C++ again, for messages and logs."""

import json

from valhalla_audit.facts.cpp import ir


def spell(node: ir.Expression, depth: int = 12) -> str:
    """An expression as text. Parts nested deeper than `depth`, and the bodies of lambdas, are shown as dots."""
    if depth == 0:
        return "..."

    def part(inner: ir.Expression) -> str:
        return spell(inner, depth - 1)

    def operand(inner: ir.Expression) -> str:
        return f"({part(inner)})" if isinstance(inner, ir.Binary | ir.Assign | ir.Conditional) else part(inner)

    def listed(items: tuple[ir.Expression, ...]) -> str:
        return ", ".join(map(part, items))

    match node:
        case ir.Name() | ir.Unevaluated():
            return node.spelled
        case ir.Constant(kind="string"):
            return json.dumps(node.value, ensure_ascii=False)
        case ir.Constant():
            return f"'{node.value}'" if node.kind == "character" else node.value
        case ir.Member():
            base = f"({part(node.base)})" if isinstance(node.base, ir.Unary | ir.Cast) else operand(node.base)
            return f"{base}{'->' if node.arrow else '.'}{node.spelled}"
        case ir.Call():
            return f"{operand(node.callee)}({listed(node.arguments)})"
        case ir.Index():
            return f"{operand(node.base)}[{part(node.index)}]"
        case ir.Unary():
            return f"{operand(node.operand)}..." if node.op == "..." else node.op + operand(node.operand)
        case ir.Binary():
            left = (
                part(node.left) if isinstance(node.left, ir.Binary) and node.left.op == node.op else operand(node.left)
            )
            return f"{left} {node.op} {operand(node.right)}"
        case ir.Assign():
            return f"{part(node.target)} {node.op} {part(node.value)}"
        case ir.Conditional():
            return f"{operand(node.test)} ? {operand(node.then)} : {operand(node.otherwise)}"
        case ir.Cast():
            return f"({node.type}){operand(node.operand)}"
        case ir.New():
            return f"new {node.type}[{part(node.size)}]" if node.size else f"new {node.type}({listed(node.arguments)})"
        case ir.Delete():
            return f"delete{'[]' * node.array} {operand(node.operand)}"
        case ir.Braces():
            return f"{node.type}{{{listed(node.items)}}}"
        case ir.Designated():
            return f".{node.name} = {part(node.value)}"
        case ir.Lambda():
            return f"[{node.captures}](...) {{...}}"
    return "..."
