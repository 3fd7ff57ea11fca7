// Moments as people type and read them. Times are seconds since 1970.
#pragma once

#include "base/error.h"

// "2027-01-02T03:00:00Z".
const char *timestamp_text(struct arena *arena, int64_t seconds);

// "2027-01-02 03:00", with "T", seconds, "Z" or an offset if wanted; "2h ago"; "now"; "yesterday
// 03:00". A time with no offset is local, and is refused if the clocks skipped or repeated it.
bool timestamp_parse(const char *text, int64_t now, int64_t *seconds, struct error *error);
