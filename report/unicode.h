// Characters of UTF-8 text, and the room that they take on a terminal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UNICODE_INVALID UINT32_MAX

struct character {
    uint32_t code; // UNICODE_INVALID for a byte that begins no valid sequence
    uint32_t length;
};

// The first character of NUL-terminated text.
struct character unicode_first(const char *text);
// Whether printing it would do something other than show it: controls, direction overrides and
// invalid bytes.
bool unicode_is_control(uint32_t code);
// 0, 1 or 2 columns, whatever the user's locale.
uint32_t unicode_width(uint32_t code);
