// What a run tells its caller while it lasts.
#pragma once

#include "engine/placement.h"

enum task_stream { TASK_OUTPUT, TASK_ERRORS };

struct run_listener {
    void *context;
    // Each placement that is made, before its tasks start. In a dry run none start.
    bool (*on_placed)(void *context, const struct placement *placement, const struct usage *others,
                      struct error *error);
    // What tasks write. False, with errno, if it is lost.
    // It is called in another thread, as the context's `on_notice` is while tasks run.
    bool (*on_output)(enum task_stream stream, const char *bytes, size_t length);
    bool wants_output; // so no task shares this process's streams
};
