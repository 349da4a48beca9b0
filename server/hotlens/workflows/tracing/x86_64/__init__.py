"""All that timing and extraction know of x86-64.

The ``.s`` files are assembled into the ``.json`` files beside them by
``python -m tests.calls.assembling``, so that users need no assembler.
"""

import json
import struct
from importlib.resources import files


class Assembled:
    """The bytes of a ``.s`` file, with the values of its labels and constants."""

    def __init__(self, name: str) -> None:
        document = json.loads((files(__name__) / f"{name}.json").read_bytes())
        self._code = bytes.fromhex("".join(document["code"]))
        self._symbols: dict[str, int] = document["symbols"]

    def __getitem__(self, symbol: str) -> int:
        return self._symbols[symbol]

    def filled(self, **values: int | bytes) -> bytes:
        """Return the bytes, with a 64-bit word or other bytes written at some labels."""
        code = bytearray(self._code)
        for label, value in values.items():
            data = words(value) if isinstance(value, int) else value
            code[self[label] : self[label] + len(data)] = data
        return bytes(code)


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)
