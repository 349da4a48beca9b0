"""One module or package per format. Private.

Each one whose name has no leading underscore lists its readers in ``FORMATS``.
"""

import importlib
import pkgutil
from functools import cache

from hotlens.model.readers import Format, Head


@cache
def all_formats() -> dict[str, Format]:
    """Return the formats by name, in the order in which recognition tries them."""
    found: list[Format] = []
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            found += importlib.import_module(f"{__name__}.{module.name}").FORMATS
    return {format.name: format for format in sorted(found, key=lambda format: format.is_weak)}


def format_of(head: Head) -> Format | None:
    if head.path.name.startswith(".hotlens-") and head.path.suffix == ".tmp":
        return None  # The draft of an output whose command was killed.
    return next((format for format in all_formats().values() if format.recognise(head)), None)
