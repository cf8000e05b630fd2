# Python sees a batch of structs as a float64 array. Its column names come from the struct itself:
#     field_names((<Struct*>numbered(&example, sizeof(Struct)))[0])

cdef inline void* numbered(void* record, size_t size) noexcept:
    cdef size_t place
    for place in range(size // sizeof(double)):
        (<double*>record)[place] = place
    return record


cdef inline tuple field_names(dict places):
    """In the order of memory. Fails at import if a field is not a double."""
    if sorted(places.values()) != list(range(len(places))):
        raise TypeError(f"every field must be a double: {places}")
    return tuple(sorted(places, key=places.get))
