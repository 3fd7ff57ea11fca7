#include "workflow/run/detach.h"

#include <stdlib.h>
#include <unistd.h>

#include "workflow/run/run_log.h"

struct announcement {
    const struct run_detachment *detachment;
    int64_t id;
};

static bool announce(void *context, struct error *error)
{
    const struct announcement *announcement = context;
    return announcement->detachment->on_accepted(announcement->id, error);
}

bool run_detach(struct run_detachment *detachment, int64_t id, const char *log_path,
                struct error *error)
{
    if (detachment->is_done)
        return true;
    int log = run_log_create(log_path, error);
    if (log < 0)
        return false;
    if (!detachment_finish(&detachment->process, log, announce,
                           &(struct announcement){detachment, id}, error)) {
        unlink(log_path);
        return false;
    }
    // Python would keep what it prints to a pipe until it exits.
    setenv("PYTHONUNBUFFERED", "1", false);
    detachment->on_detached();
    return detachment->is_done = true;
}
