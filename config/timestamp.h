// Moments as people type them.
#pragma once

#include "base/error.h"

// Seconds since 1970, both included. They differ only where a whole day was named.
struct period {
    int64_t first, last;
};

// "2027-01-02 03:00", with "T", seconds, "Z" or an offset if wanted; a date or a time of day alone;
// "yesterday 03:00"; "2h ago"; "now"; "@1798858800". With no offset it is local time, and is
// refused if the clocks skipped or repeated it.
bool timestamp_parse(const char *text, int64_t now, struct period *period, struct error *error);
