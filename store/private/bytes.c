#include "store/private/bytes.h"

#include <string.h>

void bytes_put_number(struct text *out, uint64_t number)
{
    char packed[10];
    size_t length = 0;
    for (; number >= 0x80; number >>= 7)
        packed[length++] = (char)(number | 0x80);
    packed[length++] = (char)number;
    text_add(out, packed, length);
}

void bytes_put_text(struct text *out, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;
    bytes_put_number(out, size);
    if (text)
        text_add(out, text, size);
}

struct byte_reader bytes_of(struct sql_value blob)
{
    const unsigned char *start = blob.bytes;
    return (struct byte_reader){start, start + blob.length, false};
}

bool bytes_remain(const struct byte_reader *in)
{
    return !in->broken && in->next < in->end;
}

uint64_t bytes_number(struct byte_reader *in)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && in->next < in->end; shift += 7) {
        unsigned char byte = *in->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    in->broken = true;
    return 0;
}

const char *bytes_text(struct byte_reader *in)
{
    uint64_t size = bytes_number(in);
    if (!size)
        return NULL;
    if (size > (uint64_t)(in->end - in->next) || in->next[size - 1]) {
        in->broken = true;
        return NULL;
    }
    const char *text = (const char *)in->next;
    in->next += size;
    return text;
}

const char *bytes_copy_text(struct arena *arena, struct byte_reader *in)
{
    const char *text = bytes_text(in);
    return text ? text_copy(arena, text, strlen(text)) : NULL;
}
