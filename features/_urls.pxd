# The part of a URL that is hashed and logged. The rest can identify a person.

from libc.string cimport memchr, strlen


cdef extern from "<strings.h>":
    int strncasecmp(const char*, const char*, size_t) nogil


# The bytes before `scheme_end`, and those from `host_start` to `end`.
cdef struct PublicUrl:
    Py_ssize_t scheme_end
    Py_ssize_t host_start
    Py_ssize_t end


cdef inline Py_ssize_t _find(const char* text, char letter, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef const char* found = <const char*>memchr(text + start, letter, end - start)
    return end if found == NULL else found - text


cdef inline bint _names_a_session(const char* text, size_t size) noexcept nogil:
    cdef const char* names[4]
    cdef int index
    names[0], names[1], names[2], names[3] = b";jsessionid=", b";phpsessid=", b";sessionid=", b";sid="
    for index in range(4):
        if size >= strlen(names[index]) and strncasecmp(text, names[index], strlen(names[index])) == 0:
            return True
    return False


cdef inline PublicUrl public_url(const char* text, Py_ssize_t size) noexcept nogil:
    """Without `user:password@`, a session id, the query and the fragment."""
    size = _find(text, c"?", 0, _find(text, c"#", 0, size))
    cdef Py_ssize_t end = _find(text, c";", 0, size)
    while end < size and not _names_a_session(text + end, size - end):
        end = _find(text, c";", end + 1, size)
    cdef Py_ssize_t start = 0, slash = _find(text, c"/", 0, end)
    if slash + 1 < end and text[slash + 1] == c"/":
        start = slash + 2
        slash = _find(text, c"/", start, end)
    cdef Py_ssize_t host = start, sign = _find(text, c"@", start, slash)
    while sign < slash:
        host = sign + 1
        sign = _find(text, c"@", host, slash)
    return PublicUrl(start, host, end)
