"""Facts to and from the body of a pack. Columns are streamed, so they are never held twice."""

import math
import operator
from typing import BinaryIO

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from hotlens.formats._input import zstd
from hotlens.formats.pack import MAGIC, PREFIX, VERSION, Header
from hotlens.formats.pack.version_1 import upgraded
from hotlens.model import limits
from hotlens.model.facts import Facts
from hotlens.model.frames import Site
from hotlens.model.problems import HotlensError
from hotlens.model.tabled_codes import TabledCodes, take_stacks

_PIECE = 1 << 20
#: Real columns, such as the thread and period of every sample, may take no room once compressed.
_CONSTANT_COLUMN_BYTES = 256 << 20


class _Stored(Facts, kw_only=True, omit_defaults=True):
    """Facts as a pack has them."""

    tabled: TabledCodes | None = None
    #: Whether ``sites`` is left out because the reader gave sites for frames.
    are_frames_sites: bool = False


def write_pack(file: BinaryIO, header: Header, facts: Facts, level: int = 1) -> None:
    columns: list[np.ndarray] = []

    def describe(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        assert isinstance(value, np.ndarray), type(value)
        columns.append(value)
        return len(columns) - 1, value.dtype.str, value.shape

    codes, tabled = take_stacks(facts.codes)
    stored = _Stored(**asdict(replace(facts, codes=codes)), tabled=tabled)
    if len(facts.sites) == len(facts.frames) > 0 and all(
        map(operator.is_, facts.sites, facts.frames)
    ):
        stored.sites, stored.are_frames_sites = [], True
    body = msgspec.msgpack.encode(stored, enc_hook=describe)
    head = msgspec.json.encode(header)
    file.write(PREFIX.pack(MAGIC, VERSION, len(head)) + head)
    parameters = zstd.CompressionParameter
    options: dict[int, int] = {parameters.compression_level: level, parameters.checksum_flag: 1}
    with zstd.ZstdFile(file, "wb", options=options) as stream:
        stream.write(len(body).to_bytes(8, "little"))
        stream.write(body)
        for piece in _pieces([np.ascontiguousarray(column) for column in columns]):
            stream.write(piece)


def read_facts(file: BinaryIO, header: Header, most_bytes: int = limits.STREAM_BYTES) -> Facts:
    """Read what follows the header, unless it unpacks to more than ``most_bytes``."""
    columns: dict[int, np.ndarray] = {}
    room = most_bytes + _CONSTANT_COLUMN_BYTES

    def allocate(_: type, value: tuple[int, str, list[int]]) -> np.ndarray:
        nonlocal room
        position, spelling, shape = value
        dtype = np.dtype(spelling)
        if dtype.kind not in "biuf":
            raise ValueError("a column is not a plain array")
        room -= abs(math.prod(shape)) * dtype.itemsize
        if room < 0:
            raise ValueError("its columns unpack to more than the limit")
        return columns.setdefault(position, np.empty(shape, dtype))

    try:
        with zstd.ZstdFile(file) as stream:
            size = int.from_bytes(stream.read(8), "little")
            if size > min(most_bytes, limits.WHOLE_BYTES):
                raise ValueError("it unpacks to more than the limit")
            body = stream.read(size)
            body = upgraded(body, header) if header.version == 1 else body
            stored = msgspec.msgpack.decode(body, type=_Stored, dec_hook=allocate)
            for piece in _pieces([columns[position] for position in sorted(columns)]):
                if stream.readinto(piece) < len(piece):
                    raise EOFError("it ends within a column")
            stream.read(1)  # Reaching the end checks the checksum.
        if stored.are_frames_sites:
            stored.sites = [frame for frame in stored.frames if isinstance(frame, Site)]
            if len(stored.sites) < len(stored.frames):
                raise ValueError("not all its frames are located")
        if stored.tabled:
            stored.tabled.check(stored.codes, room)
            stored.tabled.give_back(stored.codes)
    except (EOFError, ValueError, RecursionError, msgspec.DecodeError, zstd.ZstdError) as error:
        raise HotlensError(f"it is cut or damaged ({error}); copy it again") from None
    return Facts(**{name: getattr(stored, name) for name in Facts.__struct_fields__})


def _pieces(columns: list[np.ndarray]) -> list[memoryview]:
    views = [column.reshape(-1).view(np.uint8).data for column in columns]
    return [view[at : at + _PIECE] for view in views for at in range(0, len(view), _PIECE)]
