"""What kind of function a loop calls, which decides the remedy."""

import re
from typing import NamedTuple

from hotlens.analysis.selected import SelectedFacts
from hotlens.binary.names import short_name

#: Inlining a function of more instructions saves little.
_SMALL = 60
#: Functions of the C and C++ libraries and of the compilers' runtimes. The first match decides.
_KNOWN = {
    "instruction": r"_*(floor|ceil|trunc|l*round(even)?|l*rint|nearbyint|fm(in|ax)|fma)f?"
    r"|__(popcount|clz|ctz)[sd]i2",
    "complex": r"__(mul|div)[sd]c3",
    "math": r"_*(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p)?|pow|cbrt|erfc?"
    r"|hypot)f?",
    "allocation": r"operator (new|delete).*|([mc]|re|aligned_)alloc|posix_memalign|free|strn?dup"
    r"|std::.*::_M_(realloc_\w+|create|mutate|construct)",
    "tree": r"std::_Rb_tree_(in|de)crement",
    "bulk": r"_*(mem(cpy|move|set)|(_IO_)?f?(put|get)[cs]|(put|get)char|[fp]?(write|read))"
    r"(_chk|_unlocked)?|std::.*(stream|filebuf).*::(put|get|read|write|flush)",
    "library": r"std::.*|__\w+|_ZGV\w+|pthread_\w+"
    r"|(w?mem(r?chr|cmp|mem)|bcmp|(str|wcs)n?(len|(case)?cmp|coll|cpy|cat|r?chr|str|c?spn|pbrk|to\w+)"
    r"|v?[fsd]?n?(printf|scanf)|[dlm]?rand(om|48|_r)?|ato(i|f|ll?)|qsort|bsearch|getline|getenv"
    r"|isw?(al(pha|num)|x?digit|space|upper|lower|punct|print|graph|cntrl|blank)|tow?(upp|low)er"
    r"|clock(_gettime)?|gettimeofday|time|f?(open|close|seek|flush)|[fl]?stat)(64)?"
    r"|(c?(a?(sin|cos|tan)h?|exp|log|pow|sqrt)|cabs|carg|fmod|remainder|modf|ldexp|frexp|scalbn"
    r"|[lt]gamma|[jy][01n])[fl]?",
}


class Callee(NamedTuple):
    """A function of the workspace."""

    instructions: int
    #: The cost at its own instructions, from all its callers.
    own_cost: int

    def is_light(self, cost_of_call: int) -> bool:
        """Tell whether inlining it could save much of a call's cost, which is 0 if unknown."""
        return self.instructions <= _SMALL and 2 * self.own_cost >= cost_of_call


def callees_of(selected: SelectedFacts, column: int | None) -> dict[str, Callee]:
    """Return the workspace's functions by their short names. Of namesakes, the hottest stays."""
    found: dict[str, Callee] = {}
    for index, code in enumerate(selected.facts.codes):
        if code.definition and code.definition.file in selected.placement.files.mapped:
            costs = selected.instruction_costs.get(index, {}).values()
            own = 0 if column is None else int(sum(values[column] for values in costs))
            if (name := short_name(code.name)) not in found or own > found[name].own_cost:
                found[name] = Callee(len(code.offsets), own)
    return found


def library_kind(callee: str) -> str:
    """Return nothing for a name that is no known library's."""
    name = callee.partition("@")[0]
    return next((kind for kind, pattern in _KNOWN.items() if re.fullmatch(pattern, name)), "")
