// Moments as people type them.
#pragma once

#include "base/error.h"

// Milliseconds since 1970, both included: the day, second or instant that was named.
struct period {
    int64_t first, last;
};

// "2027-01-02 03:00", with "T", seconds, "Z" or an offset if wanted; a date or a time of day alone;
// "yesterday 03:00"; "2h ago"; "now"; "@1798858800". With no offset it is local time, and is
// refused if the clocks skipped or repeated it.
// `now` is in milliseconds too.
bool timestamp_parse(const char *text, int64_t now, struct period *period, struct error *error);
