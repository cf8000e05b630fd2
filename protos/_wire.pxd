# Protobuf's wire format, read and written in place.

from libc.math cimport isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memmove

# A tag is a field's number, shifted left by three bits, and one of these types.
cdef enum:
    VARINT = 0
    FIXED64 = 1
    SIZED = 2
    GROUP = 3
    GROUP_END = 4
    FIXED32 = 5


cdef struct Span:
    const char* data
    Py_ssize_t size


# One field of a message. Its type says which of the values is set.
cdef struct Entry:
    uint64_t tag
    uint64_t integer
    double number
    Span content


cdef int malformed() except -1
cdef int skip_group(Span* rest, uint64_t tag, int depth) except -1


cdef inline str text_of(Span content):
    return content.data[:content.size].decode("utf-8")


cdef inline int advance(Span* rest, Entry* entry) except -1:
    """Take the next field off the front of a message. Returns 0 at its end."""
    if rest.size == 0:
        return 0
    take_tag(rest, &entry.tag)
    if entry.tag & 7 == GROUP:
        entry.integer, entry.number, entry.content = 0, 0, Span(NULL, 0)
        return skip_group(rest, entry.tag, 1)
    return take_value(rest, entry)


cdef inline int take_tag(Span* rest, uint64_t* tag) except -1:
    take_varint(rest, tag)
    return 0 if 0 < tag[0] >> 3 < 1 << 29 else malformed()


cdef inline int take_value(Span* rest, Entry* entry) except -1:
    cdef uint64_t size
    if entry.tag & 7 == VARINT:
        take_varint(rest, &entry.integer)
        return 1
    if entry.tag & 7 == SIZED:
        take_varint(rest, &size)
    elif entry.tag & 7 == FIXED64:
        size = 8
    elif entry.tag & 7 == FIXED32:
        size = 4
    else:
        return malformed()
    if size > <uint64_t>rest.size:
        return malformed()
    if entry.tag & 7 == FIXED64:
        memcpy(&entry.number, rest.data, 8)
    entry.content = Span(rest.data, size)
    rest.data += size
    rest.size -= size
    return 1


cdef inline int take_varint(Span* rest, uint64_t* value) except -1:
    cdef unsigned char byte
    cdef int shift = 0
    value[0] = 0
    while rest.size and shift < 64:
        byte = rest.data[0]
        rest.data += 1
        rest.size -= 1
        value[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return 0
        shift += 7
    return malformed()


cdef inline char* put_size(char* out, size_t size) noexcept:
    while size >= 0x80:
        out[0] = <char>(size | 0x80)
        out += 1
        size >>= 7
    out[0] = <char>size
    return out + 1


cdef inline char* put_bytes(char* out, int field, Span content) noexcept:
    out = put_size(put_size(out, field << 3 | SIZED), content.size)
    if content.size:
        memmove(out, content.data, content.size)
    return out + content.size


cdef inline char* put_number(char* out, int field, double number) noexcept:
    if isnan(number):
        return out
    out[0] = field << 3 | FIXED64
    memcpy(out + 1, &number, 8)
    return out + 9
