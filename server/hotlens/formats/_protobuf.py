"""Protobuf classes built at run time, so that no generated code ties us to one version."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "int": _Field.TYPE_INT64,
    "uint": _Field.TYPE_UINT64,
    "bytes": _Field.TYPE_BYTES,
    "float": _Field.TYPE_FLOAT,
    "double": _Field.TYPE_DOUBLE,
}


def message_classes(messages: Mapping[str, Mapping[int, str]]) -> dict[str, Any]:
    """Build classes from, by message and field number, a type (``*``: repeated) and a name."""
    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax="proto3")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.removeprefix("*").split()
            field = message.field.add(name=name, number=number)
            field.label = _Field.LABEL_REPEATED if "*" in declaration else _Field.LABEL_OPTIONAL
            field.type = _SCALARS.get(kind, _Field.TYPE_MESSAGE)
            if kind not in _SCALARS:
                field.type_name = f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages
    }
