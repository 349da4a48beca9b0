"""The fields of ``profile.proto`` that Hotlens uses. Names are indexes into ``strings``.

The class is built at run time, so no generated code ties us to one version of protobuf.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"int": _Field.TYPE_INT64, "uint": _Field.TYPE_UINT64, "bytes": _Field.TYPE_BYTES}
#: By message and field number, the field's type (``*``: repeated) and name.
_MESSAGES = {
    "Profile": {
        1: "*ValueType sample_types",
        2: "*Sample samples",
        3: "*Mapping mappings",
        4: "*Location locations",
        5: "*Function functions",
        6: "*bytes strings",
        9: "int time_nanos",
        14: "int default_sample_type",
    },
    "ValueType": {1: "int type", 2: "int unit"},
    "Sample": {1: "*uint location_ids", 2: "*int values"},
    "Mapping": {
        1: "uint id",
        2: "uint memory_start",
        4: "uint file_offset",
        5: "int filename",
        6: "int build_id",
        7: "uint has_functions",
        8: "uint has_filenames",
        9: "uint has_line_numbers",
        10: "uint has_inline_frames",
    },
    "Location": {1: "uint id", 2: "uint mapping_id", 3: "uint address", 4: "*Line lines"},
    "Line": {1: "uint function_id", 2: "int line"},
    "Function": {
        1: "uint id",
        2: "int name",
        3: "int system_name",
        4: "int filename",
        5: "int start_line",
    },
}


def new_profile() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="profile.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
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
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Profile"))()
