// Numbers, sizes and durations as people type and read them. A parser takes the whole of `text`,
// spaces around it aside, and otherwise fails at `place` with the cause and a help.
#pragma once

#include "base/error.h"

// A whole number from `least` to `most`.
bool units_parse_count(const char *text, struct place place, uint64_t least, uint64_t most,
                       uint64_t *count, struct error *error);
// A decimal such as "0.25" or "12", in thousandths.
bool units_parse_thousandths(const char *text, struct place place, uint64_t *thousandths,
                             struct error *error);
// "80GiB", "80Gi" and "80G" are binary, "80GB" is decimal. At most INT64_MAX.
bool units_parse_size(const char *text, struct place place, uint64_t *bytes, struct error *error);
// In bytes a second, and more than 0. "400Gb/s", "400Gbps" and "400Gbit/s" are bits, "50GB/s" is
// bytes, and "50gb/s" is refused.
bool units_parse_speed(const char *text, struct place place, uint64_t *speed, struct error *error);
// "90s", "12h", "1h30m", "2 days".
bool units_parse_duration(const char *text, struct place place, int64_t *seconds,
                          struct error *error);
// A limit on time: a duration of a second or more, or "none", which gives NO_TIME_LIMIT.
#define NO_TIME_LIMIT INT64_C(-1)
bool units_parse_time_limit(const char *text, struct place place, int64_t *seconds,
                            struct error *error);

// "16,384".
const char *units_count(struct arena *arena, uint64_t count);
// "0.25", "12".
const char *units_thousandths(struct arena *arena, uint64_t thousandths);
// A finite number, rounded to so many significant digits and never with an exponent: "0.000004",
// "2.5". The digits before the point are all kept, so 1234.5 to three digits is "1234".
const char *units_real(struct arena *arena, double real, int digits);
// Rounded for reading: "79.6GiB".
const char *units_size(struct arena *arena, uint64_t bytes);
// Parses back to the same number: "81559MiB".
const char *units_exact_size(struct arena *arena, uint64_t bytes);
// Parses back to the same speed: "400Gb/s" if `in_bits`, else "450GB/s".
const char *units_exact_speed(struct arena *arena, uint64_t speed, bool in_bits);
// Rounded for reading: "3h 20m".
const char *units_duration(struct arena *arena, int64_t seconds);
