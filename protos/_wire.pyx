"""The parts of the wire format that need Python."""

from floorcast.errors import RequestError
from floorcast.protos.floors_pb2 import Impression


cdef int malformed() except -1:
    raise RequestError("request: is not a valid protobuf message")


def wire_numbers(str proto_path):
    """The numbers of a field such as `user.id`: in an Impression, and in that message."""
    outer_name, inner_name = proto_path.split(".")
    outer = Impression.DESCRIPTOR.fields_by_name[outer_name]
    return outer.number, outer.message_type.fields_by_name[inner_name].number
