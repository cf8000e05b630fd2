# JSON, written in place. The caller makes room.

from cpython.conversion cimport PyOS_double_to_string
from cpython.mem cimport PyMem_Free
from libc.math cimport llround
from libc.stdint cimport int64_t
from libc.string cimport memcpy, strlen
from libc.time cimport gmtime_r, time_t, tm

cdef enum:
    # The most that one byte of text, and one number or time, can take.
    ESCAPED_BYTES = 6
    NUMBER_BYTES = 32


cdef inline char* put_raw(char* out, const char* text, size_t size) noexcept:
    memcpy(out, text, size)
    return out + size


cdef inline char* put_escaped(char* out, const char* text, Py_ssize_t size) noexcept:
    cdef const char* digits = b"0123456789abcdef"
    cdef unsigned char letter
    cdef Py_ssize_t index
    for index in range(size):
        letter = text[index]
        if letter >= 32 and letter != 34 and letter != 92:
            out[0] = letter
            out += 1
        else:
            out = put_raw(out, b"\\u00", 4)
            out[0], out[1] = digits[letter >> 4], digits[letter & 15]
            out += 2
    return out


cdef inline char* put_digits(char* out, int64_t number, int width, char after) noexcept:
    cdef int place
    for place in range(width - 1, -1, -1):
        out[place] = 48 + number % 10
        number //= 10
    out[width] = after
    return out + width + 1


cdef inline char* put_decimal(char* out, double number) except NULL:
    """Text that reads back as exactly this number, which is not negative."""
    cdef int64_t millionths = llround(number * 1e6) if number < 1e9 else -1
    cdef int64_t rest = millionths // 10_000_000
    cdef int width = 1
    cdef char* text
    if millionths / 1e6 != number:
        text = PyOS_double_to_string(number, c"r", 0, 0, NULL)
        out = put_raw(out, text, strlen(text))
        PyMem_Free(text)
        return out
    while rest:
        width, rest = width + 1, rest // 10
    out = put_digits(out, millionths // 1_000_000, width, c".")
    out = put_digits(out, millionths % 1_000_000, 6, 0) - 1
    while out[-1] == c"0" and out[-2] != c".":
        out -= 1
    return out


cdef inline char* put_time(char* out, time_t seconds, int64_t microseconds) noexcept:
    cdef tm parts
    gmtime_r(&seconds, &parts)
    out = put_digits(out, parts.tm_year + 1900, 4, c"-")
    out = put_digits(out, parts.tm_mon + 1, 2, c"-")
    out = put_digits(out, parts.tm_mday, 2, c"T")
    out = put_digits(out, parts.tm_hour, 2, c":")
    out = put_digits(out, parts.tm_min, 2, c":")
    out = put_digits(out, parts.tm_sec, 2, c".")
    return put_raw(put_digits(out, microseconds, 6, c"+"), b"00:00", 5)


cdef inline char* put_key(char* out, bytes key) noexcept:
    return put_raw(out, key, len(key))
