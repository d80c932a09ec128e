"""Blank the macros and compiler keywords that decorate declarations. No offset moves.

They are known by their shape and position, since one file's facts may not depend on another file.
"""

import re
from fnmatch import translate
from functools import lru_cache

from valhalla_audit.syntax.lexical import blank, closing, spaces

MACRO_NAME = r"(?:_*[A-Z][A-Z0-9_]+|_?Py[A-Za-z]*_[A-Z][A-Z0-9_]+)\b"
# `__device__`, `__gm__`, `__attribute__((...))` and their kin, but not the few such words that have a value.
DIALECT_WORD = (
    r"_(?<![\w:.]_)(?<!->_)(?:(?P<call>_attribute(?:__)?|_declspec|_launch_bounds__|_align__|_pragma|Pragma|Alignas)\s*(?=\()"
    r"|(?!(?:(?<=[*&(,\t]_)|(?<=[*,\s]\s_))_(?!restrict)\w+\s*[;,)=])"  # a variable, such as `__all__`
    r"_(?!(?:func|asm|volatile|typeof|alignof|real|imag)__)(?:[a-z][a-z0-9_]*|[A-Z]+_SCOPE)__\b(?!\s*\(\s*\w)"
    r"|_(?:restrict|stdcall|cdecl|fastcall|forceinline|inline|thread)\b|Noreturn\b)"
)

# Metal's address spaces and its `kernel`, where C++ could have no such name: before a type and another name.
METAL_WORDS = tuple(
    rf"{word}(?<![\w.>:]{word})(?= +(?:(?:const|volatile) +)?(?!const\b|and\b|or\b)[A-Za-z_][\w:]*(?:<[^;(){{}}]*>)?"
    r"(?: +const)?(?: *[*&]| +\w))"
    for word in ("device", "constant", "threadgroup", "thread", "kernel")
)

OWN_OBJECT = "[[a]]"  # in place of the `this ` before an explicit object parameter

_METAL_WORDS = [re.compile(each.encode()) for each in METAL_WORDS]
_DIALECT_WORD = re.compile(DIALECT_WORD.encode())
# `MACRO_NAME`, or a reserved word, written to start with a set of letters: the search is then three times as fast.
_CANDIDATE = re.compile(
    rb"[A-Z_](?<!\w.)(?:[A-Z0-9_]+|(?<=_)_\w+|(?<=P)y[A-Za-z]*_[A-Z][A-Z0-9_]+)\b(?=\s*[\w(~{;=:\[}*]|\s*\Z)"
)
# What the grammar lacks and no fact needs: `&` before `= delete`, the class in `(A::*)`, an unnamed enum's base.
_UNSUPPORTED = re.compile(
    rb"&&?(?=\s*(?:noexcept\s*)?=\s*(?:delete|default)\b)|\([\w:]+::(?=\*)|:(?<=enum :)[\w\s:]+(?=\{)"
)
_MODULE_WORDS = re.compile(
    rb'(?m)^(?:(?:export +)?(?:module|import)\b(?: +[\w.:]+| *<[^>]*>| *"")? *;|export\b(?= +\w))'
)
_OWN_OBJECT = re.compile(rb"(?<=\()this  ?(?=\w)")
_BEFORE_VALUE = re.compile(rb"\s*[=;\[]")
_DELETED_FUNCTION = re.compile(rb"\) = delete;")
_UNNAMED_DEFAULT = re.compile(rb"([*&]) = ")
_BEFORE_POINTER_NAME = re.compile(rb"\s*\*\s*\w*\s*\)\s*\(")
_SPECIFIER = (
    rb"(?:static|inline|extern|virtual|explicit|friend|constexpr|typedef|using|template|class|struct|enum|union"
    rb"|namespace|typename|void|bool|char|short|int|long|float|double|unsigned|signed|auto|public|private|protected)\b"
)
_WORD = rb"(?!const\b|volatile\b|noexcept\b|override\b|final\b|operator\b)[A-Za-z_]\w*"
_TYPE_THEN_NAME = rb"(?:const\s+)?(?:::)?" + _WORD + rb"(?:::\w+|\s*<[^;{}]{0,300}?>)*(?:\s+const\b)?[\s*&]+"
_BEFORE_DECLARATION = re.compile(
    rb"\s*(?:~|\[\[|" + _SPECIFIER + rb"|" + _TYPE_THEN_NAME + rb"(?:operator\b|" + _WORD + rb"))"
)
_BEFORE_NAME = re.compile(rb"\s+[A-Za-z_~]")
_BEFORE_FUNCTION = re.compile(rb"\s+(?:operator\b|[\w:~]+\s*\()")
_BEFORE_BODY = re.compile(rb"\s*(?:[{;=:]|override\b|final\b|const\b|[A-Z_]{3})")
_ARGUMENTS = re.compile(rb"\s*\(")
_DECORATION = re.compile(rb"(?:_API|EXPORT|IMPORT|INLINE|_DEVICE|_VISIBLE|_VISIBILITY|_HIDDEN|UNUSED|_DLL)_?$")
_LOCK_ANNOTATION = re.compile(rb"GUARDED_BY$")
_ENDS_A_TYPE = re.compile(
    rb"(?:[*&]|\b(?!(?:static|inline|extern|virtual|explicit|friend|constexpr|const|volatile|typedef|typename|struct"
    rb"|class|enum|union|mutable|new)$)[a-zA-Z]\w*[a-z]\w*)$"
)
_ENDS_PARAMETERS = re.compile(rb"(?:\)|\)\s*(?:const|noexcept|override|const\s+override))$")
_ALIAS = re.compile(rb"\busing\s+\w+\s*=$")
_DEFINED_CLASS = re.compile(rb"(?:class|struct) +([A-Z][A-Z0-9_]+)\s*(?:\{|:(?!:))")
_CLASS_KEY = re.compile(rb"\b(?:class|struct|union|enum)$")
_CLASS_NAME = re.compile(rb"\s+(?:[A-Z_]{3}\w*\s+)*(?!final\b)[\w:]+\s*(?:<[^;{}]*>\s*)?(?:final\s*)?(?:\{|:(?!:))")


@lru_cache(maxsize=8)
def named(patterns: tuple[str, ...]) -> re.Pattern[bytes]:
    """Matches the whole words that any of the glob patterns names."""
    words = (translate(pattern).removeprefix("(?s:").rsplit(")", 1)[0].replace(".*", r"\w*") for pattern in patterns)
    return re.compile(rf"\b(?P<call>{'|'.join(words) or '(?!)'})\b".encode())


def mask_words(code: bytes, declared: tuple[str, ...]) -> bytes:
    """Blank compiler keywords, and the macros that a template declares as masked, each with its arguments."""
    spans = []
    for pattern in (_DIALECT_WORD, named(declared)) if declared else (_DIALECT_WORD,):
        for match in pattern.finditer(code):
            spans.append((match.start(), _with_arguments(code, match.end()) if match["call"] else match.end()))
    spans += [match.span() for pattern in _METAL_WORDS for match in pattern.finditer(code)]
    return blank(code, spans)


def _with_arguments(code: bytes, end: int) -> int:
    arguments = _ARGUMENTS.match(code, end)
    return max(closing(code, arguments.end() - 1), end) if arguments else end


def mask_decorations(code: bytes) -> bytes:
    """Blank export, inlining and attribute macros in text that holds declarations and no statements."""
    code = _UNSUPPORTED.sub(lambda match: match[0][:1].strip(b"&:").ljust(1) + spaces(match[0][1:]), code)
    code = _OWN_OBJECT.sub(lambda match: OWN_OBJECT.encode().ljust(len(match[0])), code)
    if b"module" in code or b"import" in code:
        code = _MODULE_WORDS.sub(lambda match: spaces(match[0]), code)
    result = bytearray(_UNNAMED_DEFAULT.sub(rb"\1_= ", code))  # the grammar wants a name before a default
    for match in _DELETED_FUNCTION.finditer(code):  # the grammar has deleted methods only
        if b"template" in code[code.rfind(b";", 0, match.start()) + 1 : match.start()]:
            result[match.start() + 1 : match.end() - 1] = spaces(match[0][1:-1])
    classes = set(_DEFINED_CLASS.findall(code))  # a constructor's name may look like a macro's
    for match in (each for each in _CANDIDATE.finditer(code) if each[0] not in classes):
        start = match.start()
        before = bytes(result[max(start - 80, 0) : start]).rstrip()
        end = _with_arguments(code, match.end())
        if _decorates(code, match[0], before, end, end != match.end()):
            result[start:end] = spaces(code[start:end])
        elif end != match.end() and before.endswith((b"=", b",", b" :")):  # its arguments need not be expressions
            inside = code.index(b"(", start) + 1
            result[inside : end - 1] = spaces(code[inside : end - 1])
            if _ALIAS.search(before):
                result[match.end() : end] = spaces(code[match.end() : end])
    return bytes(result)


def _decorates(code: bytes, name: bytes, before: bytes, end: int, has_arguments: bool) -> bool:
    if before.endswith((b"::", b".")):
        return False
    if before.endswith(b"(") and _BEFORE_POINTER_NAME.match(code, end):
        return True
    if _CLASS_KEY.search(before[-7:]):
        return bool(_CLASS_NAME.match(code, end) or (before.endswith(b"class") and _BEFORE_NAME.match(code, end)))
    if _BEFORE_DECLARATION.match(code, end) or _LOCK_ANNOTATION.search(name):
        return True
    is_decoration = _DECORATION.search(name) and not has_arguments and not _BEFORE_VALUE.match(code, end)
    if is_decoration and (_BEFORE_NAME.match(code, end) or before[-1:].isalnum()):
        return True
    if _BEFORE_FUNCTION.match(code, end):
        return has_arguments or bool(_ENDS_A_TYPE.search(before[-40:]))
    return bool(_ENDS_PARAMETERS.search(before[-20:]) and _BEFORE_BODY.match(code, end))
