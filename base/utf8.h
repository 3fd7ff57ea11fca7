// Characters of UTF-8 text.
#pragma once

#include <stdint.h>

#define UTF8_INVALID UINT32_MAX

struct utf8_character {
    uint32_t code; // UTF8_INVALID for a byte that begins no valid sequence
    uint32_t length;
};

// The first character of NUL-terminated text.
struct utf8_character utf8_first(const char *text);
