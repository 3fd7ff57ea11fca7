#include "cuda/worker_child.h"

#include <stdlib.h>

#include "base/units.h"

#define TIMEOUT_VARIABLE "DPENGINE_GPU_TIMEOUT"

enum { STARTING_MS = 60000, WORKING_MS = 15000, MOST_SECONDS = 3600 };

bool worker_timeouts_read(struct worker_timeouts *timeouts, struct error *error)
{
    const char *setting = getenv(TIMEOUT_VARIABLE);
    *timeouts = (struct worker_timeouts){STARTING_MS, WORKING_MS};
    if (!setting || !*setting)
        return true;
    int64_t seconds = 0;
    if (!units_parse_duration(setting, (struct place){0}, &seconds, error) || seconds < 1 ||
        seconds > MOST_SECONDS) {
        error_fail(error, STATUS_INPUT, "%s is \"%s\", not a time from 1s to 1h", TIMEOUT_VARIABLE,
                   setting);
        return error_help(error, "unset it, or type `export %s=2m`", TIMEOUT_VARIABLE);
    }
    timeouts->starting_ms = timeouts->working_ms = (uint32_t)seconds * 1000;
    return true;
}

struct timed_child worker_child(struct arena *arena, const char *mode,
                                struct worker_timeouts timeouts)
{
    struct timed_child worker = {.child.program = THIS_PROGRAM,
                                 .deadline_ms = timeouts.starting_ms,
                                 .deadline_per_line = true};
    CHILD_ADD_WORDS(arena, &worker.child, "dpengine", "worker", mode);
    return worker;
}
