// What `gpus` finds out: plain data, which workflow/audit/ fills in and report/audit/ prints.
#pragma once

#include "engine/cluster.h"

#define NOT_MEASURED (-1)

// Of several that apply, the last in this list counts.
enum gpu_row_state {
    GPU_ROW_FREE,
    GPU_ROW_UNKNOWN, // nobody holds it, but its driver does not answer
    GPU_ROW_BUSY,    // nobody holds it, but a process uses it
    GPU_ROW_HELD,
    GPU_ROW_RUNNING,
    GPU_ROW_SPLIT, // into MIG instances, which have rows of their own
    GPU_ROW_DRAINED,
    GPU_ROW_FAULTY,
    GPU_ROW_UNREACHABLE, // its box does not answer
};

// A holder of a GPU, or one user's processes on it that no hold accounts for.
struct gpu_user {
    enum gpu_row_state state;          // held, running or busy
    const char *user, *name, *command; // NULL where unknown
    int64_t placement;                 // in the holder's store; 0 where unknown
    uint32_t share;                    // in thousandths; 0 with no hold
    int32_t pid;                       // of a process of theirs; 0 where none is known
    int64_t held_for, seconds_left;    // the second is 0 if the hold does not expire
};

struct gpu_row {
    int32_t physical;
    struct gpu gpu;
    enum gpu_row_state state;
    const char *detail;          // why it is drained or faulty, or that the cluster leaves it out
    LIST(struct gpu_user) users; // holders first
    // Each may be NOT_MEASURED. The times are in seconds, and the estimate is never the shorter.
    int64_t memory_used, utilisation, idle_for, idle_estimate;
};

struct box_rows {
    const char *host;
    const char *why_silent; // set if it did not answer
    const char *problem;    // set if its driver did not
    bool is_surveyed;       // otherwise the rows are what the store knows
    bool has_driver;
    uint64_t waiting; // runs in its queue
    LIST(struct gpu_row) gpus;
    const char *warning; // that it lacks GPUs of the cluster file; or NULL
};

// A box's rows are made when they are wanted, since a cluster may have millions of GPUs.
struct gpu_listing {
    uint32_t box_count;
    struct box_rows (*box)(const void *source, uint32_t index, struct arena *arena);
    const void *source;
    const char *warning; // why the store could not be read; or NULL
    int64_t at;          // in seconds since 1970
};
