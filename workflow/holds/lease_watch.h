// Noticing that a cleaner has removed the lease of a live run, which will write it again within a
// second. Until then its GPUs look free, and a run that polls for them must not take them.
#pragma once

#include "base/text.h"

enum { MOST_LEASES_WATCHED = 256 };

// All zeros is ready for use.
struct lease_watch {
    int files[MOST_LEASES_WATCHED];
    size_t count;
    double gives_up_at; // on clock_seconds(); 0 while none is missed
};

// Whether a lease with GPUs that it saw last time is missing in that way. If not, it goes on to
// watch the files in `names`.
bool lease_watch_misses_one(struct lease_watch *watch, struct arena *arena,
                            const struct strings *names);
void lease_watch_end(struct lease_watch *watch);
