"""The function definitions in C and C++ source text, found with tree-sitter."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from hotlens.model import limits
from hotlens.source.definitions_bodies import hollowed, may_define
from hotlens.source.definitions_macros import MacroUse, as_written, macro_uses, simplified
from hotlens.source.text import split_lines

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

ANONYMOUS, LAMBDA = "(anonymous namespace)", "{lambda}"

_CLASSES = ("class_specifier", "struct_specifier", "union_specifier")
_TEMPLATE_NAMES = ("template_type", "template_function", "template_method")
_PACK = "variadic_parameter_declaration"


class Definition(Struct, frozen=True, gc=False):
    file: str
    #: Enclosing namespaces, classes and functions, outermost first, less template arguments.
    scopes: tuple[str, ...]
    #: An operator's has no spaces; that of any conversion is ``operator``.
    name: str
    #: Of the name, a lambda's ``[``, or the class that implies it: where compilers declare it.
    line: int
    #: 0 if the end is not certain.
    last_line: int
    #: Their types as written; ``...`` stands for any number of them.
    parameters: tuple[str, ...] = ()
    #: Such as ``const`` and ``&&``.
    qualifiers: frozenset[str] = frozenset()
    #: The names of its own template parameters; None unless it is a template or specialises one.
    template: tuple[str, ...] | None = None
    #: The template parameters of all that encloses it, and its own.
    generic_names: frozenset[str] = frozenset()
    #: The template arguments that it spells after its own name and after its class's.
    arguments: str = ""
    class_arguments: str = ""
    is_internal: bool = False
    has_c_linkage: bool = False
    #: Whether the compiler writes it, as it may a constructor.
    is_implicit: bool = False


@dataclass
class ParsedSource:
    definitions: list[Definition] = field(default_factory=list)
    classes: set[str] = field(default_factory=set)
    aliases: set[str] = field(default_factory=set)
    #: The names in its ``using namespace`` directives.
    used_namespaces: set[str] = field(default_factory=set)
    macro_uses: list[MacroUse] = field(default_factory=list)


def parse_source(file: str, text: str) -> ParsedSource:
    text = "\n".join(split_lines(text)) if "\r" in text else text
    data = text.encode(errors="replace")
    hollow = hollowed(data)
    parsed = ParsedSource(macro_uses=macro_uses(hollow))
    root = cpp_parser().parse(as_written(hollow)).root_node
    if root.has_error and hollow != data:  # How the parser recovers depends on the bodies too.
        root = cpp_parser().parse(as_written(data)).root_node
    _walk(root, file, parsed)
    if root.has_error:
        parsed.definitions = [its for its in parsed.definitions if its.last_line or its.is_implicit]
        for version in simplified(text.split("\n")):
            _walk(cpp_parser().parse(version).root_node, file, parsed)
        parsed.definitions = _merged(parsed.definitions)
    return parsed


def _merged(definitions: list[Definition]) -> list[Definition]:
    """Keep one of the definitions that differ only in their end, which is then not certain."""
    found: dict[Definition, Definition] = {}
    for definition in definitions:
        endless = replace(definition, last_line=0)
        found[endless] = definition if found.get(endless, definition) == definition else endless
    return list(found.values())


def _walk(root: "Node", file: str, parsed: ParsedSource) -> None:
    stack = [(root, Definition(file, (), "", 0, 0, has_c_linkage=file.endswith(".c")), 0)]
    while stack:
        node, context, depth = stack.pop()
        if node.type == "compound_statement" and not may_define(node.text or b""):
            continue
        context = _visit(node, context, parsed)
        if node.type == "function_definition" and not (
            node.has_error or may_define(node.text or b"")
        ):
            continue
        children = reversed(node.named_children) if depth < limits.NESTING else ()
        stack += [(child, context, depth + 1) for child in children if child.child_count]


@cache
def cpp_parser() -> "Parser":
    import tree_sitter_cpp
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_cpp.language()))


def _visit(node: "Node", context: Definition, parsed: ParsedSource) -> Definition:
    """Note what a node defines. A context holds what the definitions inside it inherit."""
    match node.type:
        case "namespace_definition":
            name = node.child_by_field_name("name")
            names = re.findall(r"\b(?!inline\b)\w+", _text(name)) or [ANONYMOUS]
            is_internal = context.is_internal or not name
            return replace(context, scopes=(*context.scopes, *names), is_internal=is_internal)
        case "linkage_specification":
            return replace(context, has_c_linkage=_text(node.child_by_field_name("value")) == '"C"')
        case "template_declaration":
            own = _template_parameters(node.child_by_field_name("parameters"))
            return replace(context, template=own, generic_names=context.generic_names.union(own))
        case "using_declaration" if _text(node).split()[1:2] == ["namespace"]:
            parsed.used_namespaces.update(re.findall(r"\w+", _text(node))[2:])
        case "alias_declaration" | "type_definition":
            alias = node.child_by_field_name("name") or node.child_by_field_name("declarator")
            parsed.aliases.update(re.findall(r"\w+", _text(alias)))
        case "function_definition":
            if definition := _function(node, context):
                parsed.definitions.append(definition)
                return _inside(context, (*definition.scopes, definition.name))
        case "lambda_expression":
            parsed.definitions.append(definition := _lambda(node, context))
            return _inside(context, (*definition.scopes, definition.name))
        case kind if kind in _CLASSES and (body := node.child_by_field_name("body")):
            if name := node.child_by_field_name("name"):
                parts = _name_parts(name)
                inner = _inside(context, (*context.scopes, *(word for word, _ in parts)))
                inner = replace(inner, class_arguments=parts[-1][1])
                parsed.classes.add(inner.scopes[-1])
                parsed.definitions += _implicit_members(body, inner, name.end_point.row + 1)
                return inner
            return _inside(context, (*context.scopes, "{unnamed}"))
    return context


def _inside(context: Definition, scopes: tuple[str, ...]) -> Definition:
    return replace(context, scopes=scopes, template=None, has_c_linkage=False, class_arguments="")


def _function(node: "Node", context: Definition) -> Definition | None:
    if not (found := _declared_function(node)):
        return None
    name, declarator = found
    *outer, (word, arguments) = _name_parts(name)
    while name.type == "qualified_identifier" and (last := name.child_by_field_name("name")):
        name = last
    # A member that is defined outside its class template repeats the class's template heading.
    n_headings, parent = 0, node.parent
    while parent and parent.type in ("template_declaration", "friend_declaration"):
        n_headings, parent = n_headings + (parent.type == "template_declaration"), parent.parent
    is_template = n_headings > sum(bool(its) for _, its in outer)
    is_friend = bool(node.parent and node.parent.type == "friend_declaration")
    is_member = bool(parent and parent.type == "field_declaration_list")
    is_static = any(_text(c) == "static" for c in node.children if c.type.startswith("storage"))
    scopes = context.scopes[:-1] if is_friend else context.scopes
    # `void a::f()` inside `namespace a` names the namespace twice.
    if outer and outer[0][0] in scopes:
        scopes = scopes[: scopes.index(outer[0][0])]
    parameters = _parameters(declarator)
    is_abbreviated = any("auto" in its and re.search(r"\bauto\b", its) for its in parameters)
    qualifiers = (c for c in declarator.children if c.type in ("type_qualifier", "ref_qualifier"))
    return replace(
        context,
        scopes=(*scopes, *(its for its, _ in outer)),
        name=word,
        line=name.start_point.row + 1,
        last_line=0 if node.has_error else node.end_point.row + 1,
        parameters=parameters,
        qualifiers=frozenset(map(_text, qualifiers)),
        template=context.template if is_template else () if is_abbreviated else None,
        arguments=arguments,
        class_arguments=outer[-1][1] if outer else context.class_arguments,
        is_internal=context.is_internal or (is_static and not is_member),
    )


def _declared_function(node: "Node") -> "tuple[Node, Node] | None":
    """Return a function's name and the declarator that has its parameters."""
    declarator, inner = None, node.child_by_field_name("declarator")
    while inner and inner.type.endswith("declarator"):
        declarator = inner if inner.type == "function_declarator" else declarator
        names = (c for c in inner.named_children if c.type.endswith(("declarator", "identifier")))
        inner = inner.child_by_field_name("declarator") or next(names, None)
        # An unknown macro before the return type makes the parser set the true name aside.
        if inner and (error := inner.next_named_sibling) and error.is_error and error.child_count:
            inner = error.children[-1] if error.children[-1].type == "identifier" else inner
    cast = inner
    while cast and cast.type == "qualified_identifier":
        cast = cast.child_by_field_name("name")
    if cast and cast.type == "operator_cast":
        declarator = cast.child_by_field_name("declarator")
        while declarator and declarator.type != "abstract_function_declarator":
            declarator = next(reversed(declarator.named_children), None)
    return (inner, declarator) if inner and declarator else None


def _name_parts(name: "Node") -> list[tuple[str, str]]:
    """Split a qualified name into words, each with its template arguments."""
    nodes: list[Node | None] = []
    last: Node | None = name
    while last and last.type == "qualified_identifier":
        # A `::` that the parser made up joins a return type to the name.
        is_made_up = any(child.is_missing for child in last.children)
        nodes.append(None if is_made_up else last.child_by_field_name("scope"))
        errors = [child for child in last.children if child.is_error and child.child_count]
        if errors and not is_made_up:
            nodes[-1] = errors[-1].children[-1]
        last = last.child_by_field_name("name")
    parts = []
    for node in filter(None, [*nodes, last or name]):
        if node.type in _TEMPLATE_NAMES:
            word, arguments = (_text(node.child_by_field_name(f)) for f in ("name", "arguments"))
        else:
            word, arguments = "operator" if node.type == "operator_cast" else _text(node), ""
        parts.append(("".join(word.split()), arguments))
    return parts


def _lambda(node: "Node", context: Definition) -> Definition:
    declarator = node.child_by_field_name("declarator")
    return replace(
        _inside(context, (*context.scopes, LAMBDA)),
        name="operator()",
        line=node.start_point.row + 1,
        last_line=0 if node.has_error else node.end_point.row + 1,
        parameters=_parameters(declarator) if declarator else (),
    )


def _implicit_members(body: "Node", context: Definition, line: int) -> Iterator[Definition]:
    if body.has_error:
        return
    name = context.scopes[-1]
    declared = []
    members = body.named_children
    for member in members:
        if member.type.startswith(("template_declaration", "preproc_")):
            members += member.named_children
        elif found := _declared_function(member):
            declared.append((_name_parts(found[0])[-1][0], _parameters(found[1])))

    def is_declared(word: str) -> bool:
        own_type = re.compile(rf"\b{re.escape(name)}\b")
        return any(w == word and len(its) == 1 and own_type.search(its[0]) for w, its in declared)

    implied: list[tuple[str, tuple[str, ...]]] = [
        (word, ()) for word in (name, f"~{name}") if word not in dict(declared)
    ]
    for word in (name, "operator="):
        if not is_declared(word):
            implied += [(word, (f"const {name}&",)), (word, (f"{name}&&",))]
    for word, parameters in implied:
        yield replace(
            context, name=word, line=line, last_line=0, parameters=parameters, is_implicit=True
        )


def _parameters(declarator: "Node") -> tuple[str, ...]:
    listed = declarator.child_by_field_name("parameters")
    types = [
        "..." if node.type in ("...", _PACK) else _type_of(node)
        for node in (listed.children if listed else ())
        if node.type == "..." or node.type.endswith("parameter_declaration")
    ]
    return () if types == ["void"] else tuple(types)


def _type_of(parameter: "Node") -> str:
    """Return a parameter's text less its name, default value, comments and attributes."""
    words, stack = [], [parameter]
    while stack:
        node = stack.pop()
        if node.type == "=":
            break
        if node.type in ("identifier", "comment") or node.type.startswith("attribute"):
            continue
        if node.type.endswith(("declarator", "declaration")):
            stack += reversed(node.children)
        else:
            words.append(_text(node))
    return " ".join(words)


def _template_parameters(listed: "Node | None") -> tuple[str, ...]:
    nodes = [node for node in listed.named_children if node.type != "comment"] if listed else []
    words = (re.findall(r"\w+", _text(node).partition("=")[0]) for node in nodes)
    return tuple(its[-1] if its else "" for its in words)


def _text(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""
