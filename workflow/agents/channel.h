// A child process that carries messages: a launcher with its agents, or one agent by itself.
#pragma once

#include <poll.h>

#include "os/child.h"
#include "workflow/agents/wire.h"

enum { CHANNEL_CLOSING_SECONDS = 5 };

// What it takes to start ssh again. It is kept until the login has succeeded.
struct channel_login {
    struct child ssh;
    struct text input, errors;
    uint32_t retries;
};

// All zeros is one that is not open.
struct channel {
    struct child child;
    bool failed; // it has ended with a status other than 0
    struct text outbox;
    size_t sent, largest_write;
    struct wire_reader reader;
    struct channel_login *login; // NULL unless ssh is logging in
};

// `child` gives the command and variables. It is stopped if this process dies, unless it
// `outlives_leader`.
bool channel_start(struct arena *arena, struct channel *channel, struct child child,
                   bool outlives_leader, struct error *error);
bool channel_is_open(const struct channel *channel);
// Only queues the message.
void channel_send(struct channel *channel, const struct message *message);
// What to poll for, and then what to do about it. Messages arrive in `reader`.
void channel_watch(const struct channel *channel, struct pollfd watched[CHILD_STREAMS]);
void channel_serve(struct channel *channel, const struct pollfd watched[CHILD_STREAMS]);
// Writes what the child will take without waiting.
void channel_flush(struct channel *channel);
// Gives up on the child: it gets a moment to pass on what is queued, and is then stopped during
// later calls of channel_serve.
void channel_drop(struct channel *channel);
bool channel_is_dropped(const struct channel *channel);
// SIGTERM, and SIGKILL if it is still there after a while.
void channel_stop(struct channel *channel);
