// Jobs to replay. Times are in milliseconds.
#pragma once

#include "engine/packing/packer.h"

#define NEVER INT64_MAX

struct trace_job {
    const char *name;
    int64_t submit;
    int64_t duration; // or NEVER
    uint32_t size;    // an index into the trace's sizes
    uint32_t line;
};

// The latest submit plus all the durations is less than NEVER.
struct trace {
    const struct source *source;
    LIST(struct demand) sizes; // each distinct one once
    LIST(struct trace_job) jobs;
    struct strings ignored_columns;
};
