#include "store/private/bytes.h"

#include <string.h>

void bytes_put_number(struct text *out, uint64_t number)
{
    // Most numbers are one byte, and a large snapshot has millions.
    if (number < 0x80 && out->length + 2 <= out->capacity) {
        out->bytes[out->length++] = (char)number;
        out->bytes[out->length] = '\0';
        return;
    }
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

struct byte_reader bytes_open(struct sql_value blob)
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

struct byte_reader bytes_take(struct byte_reader *in, uint64_t size)
{
    const unsigned char *start = in->next;
    if (size > (uint64_t)(in->end - start))
        in->broken = true;
    else
        in->next += size;
    return (struct byte_reader){start, in->next, in->broken};
}

static const char *take_text(struct byte_reader *in, uint64_t size)
{
    if (!size)
        return NULL;
    struct byte_reader text = bytes_take(in, size);
    in->broken = in->broken || text.end[-1];
    return in->broken ? NULL : (const char *)text.next;
}

const char *bytes_text(struct byte_reader *in)
{
    return take_text(in, bytes_number(in));
}

const char *bytes_copy_text(struct arena *arena, struct byte_reader *in)
{
    const char *text = bytes_text(in);
    return text ? text_copy(arena, text, strlen(text)) : NULL;
}

// No UUID is the empty text, whose size this would be.
enum { PACKED_UUID = 1, UUID_BYTES = 16 };

static const char uuid_form[UUID_ROOM] = "GPU-00000000-0000-0000-0000-000000000000";
// Where each byte's two digits are.
static const uint8_t uuid_digits[UUID_BYTES] = {4,  6,  8,  10, 13, 15, 18, 20,
                                                23, 25, 28, 30, 32, 34, 36, 38};

static void spell_uuid(const unsigned char *bytes, char uuid[UUID_ROOM])
{
    static const char digits[] = "0123456789abcdef";
    memcpy(uuid, uuid_form, UUID_ROOM);
#pragma GCC unroll 16
    for (int i = 0; i < UUID_BYTES; i++) {
        uuid[uuid_digits[i]] = digits[bytes[i] >> 4];
        uuid[uuid_digits[i] + 1] = digits[bytes[i] & 15];
    }
}

// Some value for any character, and the right one for a digit.
static unsigned digit_value(unsigned char digit)
{
    return ((digit & 15) + 9 * (digit >> 6)) & 15;
}

void bytes_put_uuid(struct text *out, const char *uuid)
{
    if (uuid && strlen(uuid) == UUID_ROOM - 1) {
        unsigned char packed[1 + UUID_BYTES] = {PACKED_UUID};
#pragma GCC unroll 16
        for (int i = 0; i < UUID_BYTES; i++)
            packed[1 + i] = (unsigned char)(digit_value(uuid[uuid_digits[i]]) << 4 |
                                            digit_value(uuid[uuid_digits[i] + 1]));
        char spelled[UUID_ROOM];
        spell_uuid(packed + 1, spelled);
        if (!memcmp(spelled, uuid, UUID_ROOM)) {
            text_add(out, (const char *)packed, sizeof packed);
            return;
        }
    }
    bytes_put_text(out, uuid && *uuid ? uuid : NULL);
}

const char *bytes_uuid(struct byte_reader *in, char room[UUID_ROOM])
{
    uint64_t size = bytes_number(in);
    if (size != PACKED_UUID)
        return take_text(in, size);
    struct byte_reader packed = bytes_take(in, UUID_BYTES);
    if (in->broken || !room)
        return NULL;
    spell_uuid(packed.next, room);
    return room;
}
