"""The fields of ``profile.proto`` that Hotlens uses. Names are indexes into ``strings``."""

from typing import Any

from hotlens.formats._protobuf import message_classes

_MESSAGES = {
    "Profile": {
        1: "*ValueType sample_types",
        2: "*Sample samples",
        3: "*Mapping mappings",
        4: "*Location locations",
        5: "*Function functions",
        6: "*bytes strings",
        7: "int drop_frames",
        8: "int keep_frames",
        9: "int time_nanos",
        14: "int default_sample_type",
    },
    "ValueType": {1: "int type", 2: "int unit"},
    "Sample": {1: "*uint location_ids", 2: "*int values", 3: "*Label labels"},
    "Label": {1: "int key", 2: "int text", 3: "int number"},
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
    return message_classes(_MESSAGES)["Profile"]()
