"""From the text of a field to its hash. Training and serving both come through here."""

import numpy as np

from floorcast.features.fields import FIELDS, POSITION, Spelling
from floorcast.features.synonyms import synonyms

from libc.math cimport NAN, floor, fmax, fmin, fmod, isnan, log2
from libc.stdint cimport int32_t, uint32_t
from libc.string cimport memcmp, memcpy

from floorcast.features._murmur cimport murmur3
from floorcast.features._structs cimport field_names, numbered
from floorcast.features._urls cimport PublicUrl, public_url
from floorcast.features._vocabulary cimport HashIndex

cnp.import_array()

cdef Numbers example_numbers
NUMBER_COLUMNS = field_names((<Numbers*>numbered(&example_numbers, sizeof(Numbers)))[0])

cdef enum:
    MAX_FIELDS = 64
    FOLDING_BYTES = 2048
    LETTER_BITS = 14
    # Header bids from 2^-10 to 2^20, in steps of a quarter of a doubling.
    BUCKETS_PER_DOUBLING = 4
    LOWEST_BUCKET = -40
    BUCKETS = 120


# The UTF-8 bytes of a letter beyond ASCII, and of its case-folded form. That is 0 for a space, and
# for a letter whose folded form has another length.
cdef struct Letter:
    uint32_t written
    uint32_t folded


cdef Py_ssize_t FIELD_COUNT = len(FIELDS)
cdef int HOUR = POSITION["hour"], HEADER_BID = POSITION["header_bid"], SECTION = POSITION["section"]
cdef uint32_t SEED[MAX_FIELDS]
cdef bint IGNORES_CASE[MAX_FIELDS]
cdef bint IS_URL[MAX_FIELDS]
cdef bint IS_DOMAIN[MAX_FIELDS]
cdef bint HAS_SYNONYMS[MAX_FIELDS]
cdef uint64_t ABSENT[MAX_FIELDS]
cdef uint64_t HOUR_HASH[24]
cdef uint64_t BUCKET_HASH[BUCKETS]
cdef Letter LETTERS[1 << LETTER_BITS]
cdef HashIndex SYNONYMS
cdef cnp.ndarray CANONICAL


cdef inline bint is_space(char letter) noexcept nogil:
    return letter == 32 or 9 <= letter <= 13 or 28 <= letter <= 31


cdef inline uint64_t hash_tidied(int field, const char* text, Py_ssize_t size) noexcept nogil:
    cdef int skipped = 4 if IS_DOMAIN[field] and size > 4 and memcmp(text, b"www.", 4) == 0 else 0
    return murmur3(text + skipped, size - skipped, SEED[field])


cdef int fold_beyond_ascii(char* text, Py_ssize_t size) except -1:
    """Fold case in place, asking Python only about new letters. 0 if that cannot be done."""
    cdef Py_ssize_t index = 0, length, byte
    cdef unsigned char first
    cdef uint32_t written
    cdef Letter* letter
    while index < size:
        first = text[index]
        if first < 0x80:
            index += 1
            continue
        length, written = min(2 + (first >= 0xE0) + (first >= 0xF0), size - index), 0
        for byte in range(length):
            written |= <uint32_t><unsigned char>text[index + byte] << 8 * byte
        letter = &LETTERS[<uint32_t>(written * 0x9E3779B1U) >> (32 - LETTER_BITS)]
        if letter.written != written:
            folded = text[index:index + length].decode().casefold().strip().encode()
            letter[0] = Letter(written, int.from_bytes(folded, "little") if len(folded) == length else 0)
        if not letter.folded:
            return 0
        for byte in range(length):
            text[index + byte] = <char>(letter.folded >> 8 * byte)
        index += length
    return 1


cdef uint64_t hash_spelling(int field, const char* text, Py_ssize_t size) except? 0:
    cdef char lowered[FOLDING_BYTES]
    cdef char seen = 0
    cdef Py_ssize_t index
    cdef PublicUrl url
    cdef bytes joined
    if IS_URL[field] and size:
        url = public_url(text, size)
        size = url.end
        if url.host_start > url.scheme_end:
            joined = text[:url.scheme_end] + text[url.host_start:url.end]
            text, size = joined, len(joined)
    while size and is_space(text[size - 1]):
        size -= 1
    while size and is_space(text[0]):
        text += 1
        size -= 1

    if size <= FOLDING_BYTES:
        for index in range(size):
            seen |= text[index]
            lowered[index] = text[index] + 32 * (c"A" <= text[index] <= c"Z")
        if not seen & 0x80 or fold_beyond_ascii(lowered, size):
            return hash_tidied(field, <const char*>lowered if IGNORES_CASE[field] else text, size)

    cdef str value = text[:size].decode().strip()
    cdef bytes encoded = (value.casefold() if IGNORES_CASE[field] else value).encode()
    return hash_tidied(field, encoded, len(encoded))


cdef uint64_t hash_text(int field, const char* text, Py_ssize_t size) except? 0:
    cdef uint64_t hashed = hash_spelling(field, text, size)
    cdef int32_t synonym = SYNONYMS.find(hashed) if HAS_SYNONYMS[field] else -1
    return hashed if synonym < 0 else (<uint64_t*>cnp.PyArray_DATA(CANONICAL))[synonym]


cdef uint64_t hash_of_absent(int field) noexcept:
    return ABSENT[field]


def hash_value(str column, str value):
    """The hash of one value of a column. An absent value is the empty text."""
    cdef bytes encoded = value.encode()
    return hash_text(POSITION[column], encoded, len(encoded))


cdef uint64_t hash_of_bidder(const char* name, Py_ssize_t size) except? 0:
    """Names are spelled as a section is: letter case and surrounding spaces do not count."""
    return hash_text(SECTION, name, size)


def scrubbed_url(str url):
    """The part that is hashed, and that may be stored."""
    cdef bytes text = url.encode()
    cdef PublicUrl kept = public_url(text, len(text))
    return (text[:kept.scheme_end] + text[kept.host_start:kept.end]).decode()


def hash_bidder(str name):
    cdef bytes encoded = name.encode()
    return hash_of_bidder(encoded, len(encoded))


cdef class Impressions:
    """A batch of impressions: a hash for each field, and the numbers of the `Numbers` struct."""

    def __cinit__(self, Py_ssize_t count):
        cdef cnp.npy_intp[2] shape = [count, FIELD_COUNT]
        cdef Py_ssize_t row
        self.count, self.fields = count, FIELD_COUNT
        self.hashes = cnp.PyArray_EMPTY(2, shape, cnp.NPY_UINT64, 0)
        shape[1] = sizeof(Numbers) // sizeof(double)
        self.numbers = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
        for row in range(count):
            memcpy(self.hashes_of(row), ABSENT, FIELD_COUNT * sizeof(uint64_t))
            self.numbers_of(row)[0] = Numbers(NAN, 0, NAN, NAN, NAN)

    def __len__(self):
        return self.count

    def __getitem__(self, rows):
        """A copy of the rows at a list of positions."""
        taken = Impressions(len(rows))
        taken.hashes[:], taken.numbers[:] = self.hashes[rows], self.numbers[rows]
        return taken

    def hash_column(self, str column, bytes joined, sizes):
        """Hash one column, given as its values end to end and the size of each in bytes."""
        cdef cnp.ndarray checked = np.ascontiguousarray(sizes, dtype=np.uint32)
        if len(checked) != self.count or checked.sum() != len(joined):
            raise ValueError("the sizes do not match the batch and the text")
        cdef const uint32_t* size = <uint32_t*>cnp.PyArray_DATA(checked)
        cdef const char* text = joined
        cdef int field = POSITION[column]
        cdef Py_ssize_t row
        for row in range(self.count):
            self.hashes_of(row)[field] = hash_text(field, text, size[row])
            text += size[row]

    cpdef void hash_numbers(self, double rate, double now) noexcept:
        """Hash the hour and the header bid. `now` stands in for an absent timestamp.

        `rate` converts the header bid into the model's currency.
        """
        cdef Py_ssize_t row
        cdef Numbers* numbers
        cdef double timestamp, bucket
        for row in range(self.count):
            numbers = self.numbers_of(row)
            timestamp = now if isnan(numbers.timestamp) else numbers.timestamp
            if not isnan(timestamp):
                bucket = fmod(floor(timestamp / 3600), 24)
                self.hashes_of(row)[HOUR] = HOUR_HASH[(<int>bucket + 24) % 24]
            if numbers.header_bid > 0:
                bucket = floor(BUCKETS_PER_DOUBLING * log2(numbers.header_bid * rate))
                bucket = fmin(fmax(bucket - LOWEST_BUCKET, 0), BUCKETS - 1)
                self.hashes_of(row)[HEADER_BID] = BUCKET_HASH[<int>bucket]


cdef fill_tables():
    global SYNONYMS, CANONICAL
    cdef int position, step
    assert FIELD_COUNT <= MAX_FIELDS
    for position, field in enumerate(FIELDS):
        SEED[position] = field.seed
        IGNORES_CASE[position] = field.spelling != Spelling.ID
        IS_URL[position] = field.spelling == Spelling.URL
        IS_DOMAIN[position] = field.spelling == Spelling.DOMAIN
        ABSENT[position] = hash_value(field.column, "")
    for step in range(24):
        HOUR_HASH[step] = hash_value("hour", str(step))
    for step in range(BUCKETS):
        BUCKET_HASH[step] = hash_value("header_bid", str(step + LOWEST_BUCKET))

    canonical = {}
    for column, names in synonyms().items():
        canonical |= {hash_value(column, a): hash_value(column, b) for a, b in names.items()}
        HAS_SYNONYMS[<int>POSITION[column]] = True
    SYNONYMS = HashIndex(list(canonical))
    CANONICAL = np.array(list(canonical.values()), dtype=np.uint64)


fill_tables()
