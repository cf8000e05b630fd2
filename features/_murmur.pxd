# MurmurHash3, the x64 128-bit variant by Austin Appleby. Only the first 64 bits are kept.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy


cdef inline uint64_t _rotate(uint64_t word, int bits) noexcept nogil:
    return (word << bits) | (word >> (64 - bits))


cdef inline uint64_t _scramble_low(uint64_t word) noexcept nogil:
    return _rotate(word * 0x87C37B91114253D5ULL, 31) * 0x4CF5AD432745937FULL


cdef inline uint64_t _scramble_high(uint64_t word) noexcept nogil:
    return _rotate(word * 0x4CF5AD432745937FULL, 33) * 0x87C37B91114253D5ULL


cdef inline uint64_t avalanche(uint64_t word) noexcept nogil:
    word = (word ^ (word >> 33)) * 0xFF51AFD7ED558CCDULL
    word = (word ^ (word >> 33)) * 0xC4CEB9FE1A85EC53ULL
    return word ^ (word >> 33)


cdef inline uint64_t murmur3(const char* data, size_t size, uint32_t seed) noexcept nogil:
    cdef uint64_t low = seed, high = seed
    cdef uint64_t block[2]
    cdef size_t start, index
    for start in range(size // 16):
        memcpy(block, data + 16 * start, 16)
        low = (_rotate(low ^ _scramble_low(block[0]), 27) + high) * 5 + 0x52DCE729ULL
        high = (_rotate(high ^ _scramble_high(block[1]), 31) + low) * 5 + 0x38495AB5ULL

    start = size - size % 16
    block[0] = block[1] = 0
    for index in range(size % 16):
        block[index // 8] |= <uint64_t><unsigned char>data[start + index] << (8 * (index % 8))
    low ^= _scramble_low(block[0]) ^ size
    high ^= _scramble_high(block[1]) ^ size
    low += high
    high += low
    return avalanche(low) + avalanche(high)
