// GPUs' UUIDs as people type them.
#pragma once

#include "base/error.h"

// Checks a UUID, and returns it in the driver's letter case, since holds compare UUIDs as text.
// That is `text` itself if it needs no change.
const char *uuid_read(struct arena *arena, const char *text, struct place place,
                      struct error *error);
