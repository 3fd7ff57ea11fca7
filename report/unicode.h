// What characters do on a terminal, and the room that they take.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/utf8.h"

// Whether printing it would do something other than show it: controls, direction overrides and
// invalid bytes.
bool unicode_is_control(uint32_t code);
// 0, 1 or 2 columns, whatever the user's locale.
uint32_t unicode_width(uint32_t code);
