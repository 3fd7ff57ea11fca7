#include "store/private/digest.h"

#include <endian.h>
#include <string.h>

static uint64_t add_word(uint64_t digest, const char *bytes, size_t length)
{
    uint64_t word = 0;
    memcpy(&word, bytes, length);
    digest = (digest ^ le64toh(word)) * 0x9e3779b97f4a7c15;
    return digest ^ digest >> 32;
}

int64_t digest_of(struct sql_value content)
{
    const char *next = content.bytes;
    uint64_t digest = content.length;
    size_t left = content.length;
    for (; left >= 8; left -= 8, next += 8)
        digest = add_word(digest, next, 8);
    if (left)
        digest = add_word(digest, next, left);
    return (int64_t)(digest & INT32_MAX);
}
