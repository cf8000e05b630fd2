"""The parts of the wire format that need Python."""

from floorcast.errors import RequestError
from floorcast.protos.floors_pb2 import Impression

# As in protobuf.
cdef int DEEPEST_GROUP = 100


cdef int malformed() except -1:
    raise RequestError("request: is not a valid protobuf message")


cdef int skip_group(Span* rest, uint64_t tag, int depth) except -1:
    """Groups are an old way to nest fields. The contract has none, so they are unknown fields."""
    cdef Entry entry
    if depth > DEEPEST_GROUP:
        return malformed()
    while True:
        take_tag(rest, &entry.tag)
        if entry.tag == tag - GROUP + GROUP_END:
            return 1
        if entry.tag & 7 == GROUP:
            skip_group(rest, entry.tag, depth + 1)
        else:
            take_value(rest, &entry)


def wire_numbers(str proto_path):
    """The numbers of a field such as `user.id`: in an Impression, and in that message."""
    outer_name, inner_name = proto_path.split(".")
    outer = Impression.DESCRIPTOR.fields_by_name[outer_name]
    return outer.number, outer.message_type.fields_by_name[inner_name].number
