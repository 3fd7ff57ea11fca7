#pragma once

#include <stdint.h>

// Seconds on a clock that never steps back, for deadlines.
double clock_seconds(void);
// The time of day, since 1970.
int64_t clock_now_ns(void);
int64_t clock_now_ms(void);
