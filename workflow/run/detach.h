// `run --detach`: an ordinary run, whose process lets go of its caller once it has been accepted.
#pragma once

#include "engine/request.h"
#include "os/detachment.h"
#include "workflow/context.h"

struct run_detachment {
    struct detachment process;
    // Tells the user the run's id. If it fails, so does the run.
    bool (*on_accepted)(int64_t id, struct error *error);
    void (*on_detached)(void); // what it prints goes to the log
    bool is_done;
};

// Tells of what would otherwise show only once the user has gone. `given` is what followed "--".
void run_detach_warn(const struct context *context, const struct request *request,
                     const struct strings *given);
// From here on this process's output goes to a new file at `log_path`, and the caller returns. Only
// the first call that succeeds does anything.
bool run_detach(struct run_detachment *detachment, int64_t id, const char *log_path,
                struct error *error);
