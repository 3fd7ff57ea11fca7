// Resource limits. This process raises its limit on open files, and its children get the user's.
#pragma once

#include <sys/resource.h>

#include "base/text.h"

struct limit_changes {
    bool changed[RLIM_NLIMITS];
    struct rlimit to[RLIM_NLIMITS];
    int niceness; // 0 leaves it as it is
};

// Hundreds of tasks on one host need more pipes than the usual soft limit allows.
void limits_raise_open_files(void);

// The user's soft limits and niceness, for a process on another host. With `only_raise`, that
// host's own limits stand where they are higher, and so does its niceness.
const char *limits_text(struct arena *arena, bool only_raise);
// What gives a child the limits in such a text, as far as the hard limits here allow, or with NULL
// the user's on this host.
void limits_of_child(const char *text, struct limit_changes *changes);
// Makes system calls alone, so it is safe after vfork.
void limits_apply(const struct limit_changes *changes);
