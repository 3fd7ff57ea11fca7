#include "workflow/holds/queue.h"

#include <poll.h>
#include <stdalign.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/liveness.h"

// A claim file is closed a moment before its process is gone, so the next look comes soon after any
// change, and then less and less often.
#define SHORTEST_PAUSE 0.1
#define LONGEST_PAUSE 4.0

// Time enough for every run to write its claim again, after a cleaner has removed it.
#define RENEWAL_PAUSE 3.0

// A claim is removed by its run's last process as it ends, or else by a cleaner.
static void await_end_or_renewal(const char *file, double deadline)
{
    uint64_t token = run_identity(file + strlen(RUN_FILE_PREFIX));
    for (int pause = 5; clock_seconds() < deadline; pause *= 2) {
        struct arena scratch = {0};
        struct run_processes processes = run_processes_find(&scratch);
        bool lives = run_processes_have(&processes, token);
        arena_free(&scratch);
        if (!lives)
            return;
        poll(NULL, 0, MIN(pause, (int)(MAX(deadline - clock_seconds(), 0) * 1000) + 1));
    }
}

static bool any_event_matters(int events, const char *own_file)
{
    double deadline = clock_seconds() + RENEWAL_PAUSE;
    alignas(struct inotify_event) char buffer[4096];
    bool matters = false;
    for (ssize_t length; (length = read(events, buffer, sizeof buffer)) > 0;)
        for (const char *at = buffer; at < buffer + length;) {
            const struct inotify_event *event = (const void *)at;
            bool of_lease = event->len &&
                            strncmp(event->name, RUN_FILE_PREFIX, strlen(RUN_FILE_PREFIX)) == 0 &&
                            !text_equal(event->name, own_file);
            if (of_lease && (event->mask & IN_DELETE))
                await_end_or_renewal(event->name, deadline);
            matters |= of_lease || !event->len;
            at += sizeof *event + event->len;
        }
    return matters;
}

bool vigil_sleep(struct vigil *vigil, const struct context *context, const char *own_mark,
                 double deadline)
{
    double now = clock_seconds();
    if (now >= deadline)
        return false;
    if (!vigil->begun) {
        *vigil = (struct vigil){true, inotify_init1(IN_NONBLOCK | IN_CLOEXEC), SHORTEST_PAUSE};
        inotify_add_watch(vigil->events, run_folder(), IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE);
        inotify_add_watch(vigil->events, context->store_path, IN_MODIFY);
        return true;
    }

    struct arena scratch = {0};
    const char *own_file = run_file_name(&scratch, own_mark);
    bool changed = false;
    for (double until = MIN(now + vigil->pause, deadline); !changed && now < until;) {
        struct pollfd events = {.fd = vigil->events, .events = POLLIN};
        changed = poll(&events, 1, (int)((until - now) * 1000) + 1) > 0 &&
                  any_event_matters(vigil->events, own_file);
        now = clock_seconds();
    }
    arena_free(&scratch);
    vigil->pause = changed ? SHORTEST_PAUSE : MIN(2 * vigil->pause, LONGEST_PAUSE);
    return true;
}

void vigil_end(struct vigil *vigil)
{
    if (vigil->begun && vigil->events >= 0)
        close(vigil->events);
    *vigil = (struct vigil){0};
}
