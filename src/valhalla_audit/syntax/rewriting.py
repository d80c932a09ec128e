"""Rewrite what the grammar cannot parse in a snippet of statements into something that it can, and that means the same.

Lowering turns the stand-ins named here back into what they stand for.
"""

import re

from valhalla_audit.syntax.masking import DIALECT_WORD, MACRO_NAME, METAL_WORDS
from valhalla_audit.syntax.snippet import MARK, SPACE, arguments, unmarked

LAUNCH = "__launch"  # the first argument of a call that was written with `<<< >>>`
INLINE = "__inline"  # the capture of a lambda that holds statements which were a macro's argument
APPLY = "<=>"  # `.*` and `->*`
POINTER = "__pointer"  # `new __pointer<T>[n]` was `new T *[n]`
OPERATOR = "__operator_"  # before the hexadecimal spelling of an operator that is called by name
NAMED = "__named"  # `__named("x")` was `"x"_a`
UNKNOWN_TEXT = '"?"'  # an unexpanded macro beside a string literal

_DIALECT_WORD = re.compile(DIALECT_WORD)
_METAL_WORD = re.compile("|".join(METAL_WORDS))
_LAUNCH = re.compile(rf"<<{SPACE}*<([^;]*?)>>{SPACE}*>{SPACE}*\(({SPACE}*\))?")
# The grammar takes the `>` of a comparison for the end of the template arguments. Either type may be chosen anyway.
_CONDITION_OF_TYPE = re.compile(
    r"(\bconditional(?:_t)?<)((?:[^,;<>]|<[^,;<>]*>)*? [<>]=? (?:[^,;<>]| [<>]=? |<[^,;<>]*>)*+)(?=,)"
)
_APPLY = re.compile(r"->\*|\.\*(?<![0-9]\.\*)")
_MEMBER_POINTER = re.compile(rf"\({SPACE}*(?:::)?\w+(?:::\w+|<[^;()]*>)*{SPACE}*::{SPACE}*\*")
_DATA_MEMBER_POINTER = re.compile(r"\b\w+(?:::\w+)* ?::\*")
_BESIDE_STRING = re.compile(
    rf'(?<=\d"){SPACE}+(?:{MACRO_NAME}{SPACE}+)*[A-Za-z_]\w*(?={SPACE}*[",);}}\]]|{SPACE}*:(?!:))'
    r"|\b(?!(?:return|case|throw|else|extern|sizeof|asm|volatile)\b)"
    rf'[A-Za-z_]\w\w+(?={SPACE}+"\d)'
)
_WORD_BESIDE_QUOTE = re.compile(rf'"{SPACE}+\w')
_LITERAL_SUFFIX = re.compile(r'("\d+")(?: *(_a)\b|_\w+|sv?\b)')
_NAMED_OPERATOR = re.compile(r"\boperator ?(\(\)|\[\]|[-+*/%^&|~!=<>]{1,3}| [\w:]+) ?(?=\()")
_REFERENCE_BEFORE_PARENTHESIS = re.compile(r"&(?<!&&) ?\w+ ?\(")  # a quick test for the next
_REFERENCE_IN_PARENTHESES = re.compile(rf"([;{{}}]{SPACE}*(?:const )?[\w:]+(?:<[^;()]*>)? ?& ?\w+) ?(?=\((?!\)))")
# Only after a fundamental type is this sure to be a declaration: `at(*grid)(row) = 0` assigns to an element.
_FUNCTION_POINTER = re.compile(rf"([;{{}}]{SPACE}*)(?=(?:void|bool|char|int|long|float|double|\w+_t) ?\(\* ?\w+\) ?\()")
_BARE_MACRO_CONDITION = re.compile(r"if(?<!\wif) +([A-Z_0-9]+) *(?=\{)")
_KEYWORD_AS_NAME = re.compile(r"\b(?<!= )(new|delete|class|template)(?=\.|->| ?[;,)]| ?=[^=])")
_NEW_POINTERS = re.compile(r"\b(new\b(?: ?\([\w:]+\))?) ?((?:const )?[\w:]+(?:<[^;()]*>)?(?: ?\*)*?) ?\* ?\[")
_DELETE_ARRAY = re.compile(r"\bdelete ?\[\] ?(?=\()")
_BEFORE_SPECIFIER = re.compile(r" +(?:const|auto|static|constexpr|int|bool)\b")
# The two sides of the macro in `float ALIGNED x[8];`. After a mere specifier, the macro may be the type itself.
_AFTER_TYPE = re.compile(
    r"(?:\b(?!(?:const|volatile|static|extern|register|constexpr|constinit|thread_local|mutable|inline|typedef|typename"
    r"|struct|class|union|enum|signed|unsigned|short|long|else|do|return|throw|case|new|delete|sizeof|and|or|not)\b)"
    r"[A-Z_0-9]*[a-z]\w*|\b[A-Z]|\w>+|[\w>] ?[*&]+)(?: +const)? *\Z"
)
_BEFORE_VARIABLE = re.compile(r" +(?!(?:and|or|else)\b)[A-Za-z_]\w* ?[\[;=,({]")
_TYPE = re.compile(r"(?:u?int\d*(?:_t)?|size_t|float|double|bool|char|short|long|void)|[\w:]+<.*>")
_PACK_IN_BRACES = re.compile(r"\) ?\.\.\. ?\}")
_BRACES_AS_ARGUMENT = re.compile(r">(?<=\*>)\((\{[^;{}]*\})\)")
_BARE_CONDITION = re.compile(r"if(?<!\wif) +[A-Z_0-9]+ *\(")
_DEFAULT_BRACES = re.compile(r"= ?\{ ?\}(?= ?\))")
_TYPE_OPERATOR = re.compile(r"\b(?:typeid|va_arg|_Generic|__typeof__|typeof)\s*(?=\()")
_MACRO = re.compile(rf"\b(?:{MACRO_NAME}|[A-Z][A-Z0-9]+_\w+)")
_HEADERS = ("PyVarObject_HEAD_INIT", "PyObject_HEAD_INIT")  # CPython's own, which end in a comma
# CPython's and NumPy's macros that are whole statements, and those of CPython that take a type first.
_WHOLE_STATEMENT = re.compile(rf"\b(?:Py|NPY)_(?:(?:BEGIN|END)_ALLOW|(?:UN)?BLOCK)_THREADS\b(?!{SPACE}*[;,)])")
_TYPE_FIRST = re.compile(r"\b(Py(?:Mem|Object|Object_GC)_New(?:Var)? ?\( ?)(\w+[ *][\w *]*),")
_CASE_RANGE = re.compile(r"\bcase\b([^:;]+?)\.\.\.((?:[^:;]|::)+):")
_COMPUTED_GOTO = re.compile(rf"\bgoto{SPACE}*\*([^;]+);")
_LABEL_ADDRESS = re.compile(rf"((?:[{{,=(?:)]|\breturn){SPACE}*)&& ?(\w+)")
_LAST_LABEL = re.compile(rf":(?<=\w:)(?={SPACE}*\}})")
_IF_CONSTEVAL = re.compile(r"\bif (?:! ?|not )?consteval\b")
_LAMBDA_SPECIFIER = re.compile(r"\] ?(?:(?:static|mutable|constexpr|consteval) ?)+(?=\{|->)")
_OWN_OBJECT = re.compile(r"this (?<=\]\(this )(?=\w)")
_OPENING = re.compile(rf"{SPACE}*\(")
_STATEMENT_START = re.compile(rf"(?:\A|[;{{}})]|[^:]:|\belse|\bdo){SPACE}*\Z")
_NEW_STATEMENT = re.compile(rf"{SPACE}*(?:[A-Za-z_}}]|\Z|\+\+|--|\(void\)|::)")
_NEW_LINE = re.compile(rf"\s*(?:\}}|\Z|{MARK}{SPACE}*(?:[}}(*]|\Z|[A-Za-z_](?!\w*\s*;)|(?:return|break);))")
_BLOCK = re.compile(rf"{SPACE}*\{{")
_STATEMENT = re.compile(r"(?:return|break|continue|goto|throw|if|for|while|do|switch)\b|\{.*;|[^{]*;|auto\b.*=")
_NOT_AN_EXPRESSION = re.compile(
    r"|[-+*/%<>=!&|^~]+|(?:const|unsigned|signed|struct|long|typename|class) [^(]*|[\w:<>, ]+[*&]+|[\w:]+ \w+"
)


def rewrite(snippet: str) -> str:
    """A snippet in forms that the grammar has: `k<<<g, b>>>(x)` becomes `k(__launch(g, b), x)`."""
    if "_" in snippet:
        snippet = _replace_calls(snippet, _DIALECT_WORD, "")
    if "device " in snippet or "thread" in snippet or "constant " in snippet:
        snippet = _METAL_WORD.sub("", snippet)
    # A test for a substring is many times quicker than a search that starts at every word.
    if any(word in snippet for word in ("typeid", "typeof", "va_arg", "_Generic")):
        snippet = _replace_calls(snippet, _TYPE_OPERATOR, "__opaque")
    if "_THREADS" in snippet:
        snippet = _WHOLE_STATEMENT.sub(r"\g<0>;", snippet)
    if "_New" in snippet:
        snippet = _TYPE_FIRST.sub(r"\1__type<\2>,", snippet)
    snippet = _newer_forms(snippet)
    if "conditional" in snippet:
        snippet = _CONDITION_OF_TYPE.sub(lambda m: f"{m[1]}0{_marks(m[2])}", snippet)
    if "<<" in snippet:
        snippet = _LAUNCH.sub(lambda m: f"({LAUNCH}({m[1]}){m[2] or ','}", snippet)
    if "::*" in snippet or ":: *" in snippet:
        snippet = _DATA_MEMBER_POINTER.sub("*", _MEMBER_POINTER.sub("(*", snippet))
    if "(*" in snippet:
        snippet = _FUNCTION_POINTER.sub(r"\1register ", snippet)
    if '"' in snippet:
        snippet = _LITERAL_SUFFIX.sub(_unsuffixed, snippet)
        if _WORD_BESIDE_QUOTE.search(snippet) or _WORD_BESIDE_QUOTE.search(snippet[::-1]):
            snippet = _BESIDE_STRING.sub(lambda m: _marks(m[0]) + UNKNOWN_TEXT, snippet)
    if "operator" in snippet:
        snippet = _NAMED_OPERATOR.sub(lambda m: OPERATOR + m[1].encode().hex(), snippet)
    if _REFERENCE_BEFORE_PARENTHESIS.search(snippet):
        snippet = _REFERENCE_IN_PARENTHESES.sub(r"\1 = ", snippet)
    snippet = snippet.replace("typename ", "")
    if any(word in snippet for word in ("new", "delete", "class", "template")):
        snippet = _KEYWORD_AS_NAME.sub(r"\1_", snippet)
        snippet = _DELETE_ARRAY.sub("delete[] +", _NEW_POINTERS.sub(rf"\1 {POINTER}<\2>[", snippet))
    snippet = _PACK_IN_BRACES.sub(")}", snippet) if "..." in snippet else snippet
    snippet = _BRACES_AS_ARGUMENT.sub(r">\1", snippet) if "*>({" in snippet else snippet
    snippet = _BARE_CONDITION.sub("if (", _BARE_MACRO_CONDITION.sub(r"if (\1)", snippet))
    snippet = _APPLY.sub(APPLY, snippet) if "->*" in snippet or ".*" in snippet else snippet
    return _repair_macros(_DEFAULT_BRACES.sub("= 0", snippet), 0)


def _newer_forms(snippet: str) -> str:
    """GNU C's case ranges and computed `goto`, and what C23 and C++23 added to statements."""
    if "..." in snippet and "case" in snippet:
        snippet = _CASE_RANGE.sub(r"case __opaque + (\1) + (\2):", snippet)  # it may or may not be the value
    if "&&" in snippet and "goto" in snippet:
        snippet = _with_plain_gotos(snippet)
    if "consteval" in snippet:
        snippet = _IF_CONSTEVAL.sub("if (__opaque)", snippet)
    if "]" in snippet:
        snippet = _OWN_OBJECT.sub("", _LAMBDA_SPECIFIER.sub("]() ", snippet))
    return _LAST_LABEL.sub(":;", snippet) if ":" in snippet else snippet


def _with_plain_gotos(snippet: str) -> str:
    """A computed `goto` may go to any label whose address the function takes."""
    if not _COMPUTED_GOTO.search(snippet):
        return snippet
    named = dict.fromkeys(each[2] for each in _LABEL_ADDRESS.finditer(snippet))
    labels = [each for each in named if re.search(rf"[;{{}}:]{SPACE}*{each} ?:(?!:)", snippet)]
    if not labels:
        return snippet
    cases = "".join(f"case __opaque + {number}: goto {label};" for number, label in enumerate(labels[1:]))
    snippet = _LABEL_ADDRESS.sub(lambda each: f"{each[1]}__opaque" if each[2] in labels else each[0], snippet)
    return _COMPUTED_GOTO.sub(lambda each: f"switch ({each[1]}) {{{cases} default: goto {labels[0]};}}", snippet)


def _unsuffixed(literal: re.Match[str]) -> str:
    return f"{NAMED}({literal[1]})" if literal[2] else literal[1]


def _marks(snippet: str) -> str:
    return "".join(re.findall(MARK, snippet))


def _replace_calls(snippet: str, pattern: re.Pattern[str], replacement: str) -> str:
    pieces: list[str] = []
    copied = 0
    for match in pattern.finditer(snippet):
        if match.start() >= copied:
            has_arguments = snippet[match.end() : match.end() + 1] == "(" and (replacement or match["call"])
            call = arguments(snippet, match.end()) if has_arguments else None
            end = call[1] if call else match.end()
            pieces += (snippet[copied : match.start()], replacement, " ", _marks(snippet[match.end() : end]))
            copied = end
    return "".join([*pieces, snippet[copied:]])


def _repair_macros(snippet: str, depth: int) -> str:
    """Give unexpanded macros expressions for arguments, and the semicolons that their definitions would supply."""
    pieces: list[str] = []
    copied, statement_end = 0, -1
    for match in _MACRO.finditer(snippet):
        start, end = match.span()
        if start < copied:
            continue
        follows_macro = statement_end >= 0 and start - statement_end < 40 and not unmarked(snippet[statement_end:start])
        starts = follows_macro or bool(_STATEMENT_START.search(snippet, max(start - 40, 0), start))
        starts = starts and (start > 0 or depth == 0) and (depth == 0 or bool(unmarked(snippet[:start][-40:])))
        text = match[0]
        opening = _OPENING.match(snippet, end)
        call = arguments(snippet, opening.end() - 1, every_bracket=True) if opening else None
        if opening and call:
            given = call[0] if len(call[0]) > 1 or unmarked(call[0][0]) else []
            text = f"{snippet[start : opening.end()]}{','.join(_argument(each, depth) for each in given)})"
            end = call[1]
        if call and text.startswith(_HEADERS):
            text += ","
        elif _decorates(snippet, match):
            text, end = "", match.end()
        elif (
            not starts
            and _BEFORE_VARIABLE.match(snippet, end)
            and _AFTER_TYPE.search(snippet, max(start - 80, 0), start)
        ):
            text = _marks(text)
        elif starts and _BLOCK.match(snippet, end) and (call or "_" in match[0]):
            text = f"while({text})" if call else ""
        elif starts and (_NEW_STATEMENT.match(snippet, end) if call else "_" in text and _NEW_LINE.match(snippet, end)):
            text += "" if unmarked(snippet[end : end + 12]).startswith(("and ", "or ")) else ";"
            statement_end = end
        pieces += (snippet[copied:start], text)
        copied = end
    return "".join([*pieces, snippet[copied:]])


def _decorates(snippet: str, match: re.Match[str]) -> bool:
    """An attribute on a lambda or on a local variable."""
    after_capture = snippet[max(match.start() - 2, 0) : match.start()].rstrip().endswith("]")
    return (
        after_capture
        or bool("_" in match[0] and _BEFORE_SPECIFIER.match(snippet, match.end()))
        or (match[0].endswith("_UNUSED") and not _OPENING.match(snippet, match.end()))
    )


def _argument(snippet: str, depth: int) -> str:
    plain = unmarked(snippet)
    if _STATEMENT.match(plain) and not plain.startswith("["):
        return f"[{INLINE}]{{{_repair_macros(snippet, 0) if depth < 50 else snippet};}}"
    if len(plain) < 200 and _TYPE.fullmatch(plain) and not set(plain) & set("()"):
        return f"__type<{snippet}>"
    if len(plain) < 200 and _NOT_AN_EXPRESSION.fullmatch(plain) and not plain.startswith(("new ", "delete ", "not ")):
        return "__opaque" + _marks(snippet)
    return _repair_macros(snippet, depth + 1) if depth < 50 else snippet
