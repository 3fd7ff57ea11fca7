// A child process that carries messages: a launcher with its agents, or one agent by itself.
#pragma once

#include <poll.h>

#include "workflow/agents/launcher.h"
#include "workflow/agents/wire.h"

enum { CHANNEL_STREAMS = 3, CHANNEL_CLOSING_SECONDS = 5 };

// All zeros is one that has ended.
struct channel {
    int pid; // 0 once it has ended
    bool failed;
    int streams[CHANNEL_STREAMS]; // -1 once closed
    struct text outbox;
    size_t sent;
    struct wire_reader reader;
};

// Unless `lasting`, it is stopped if this process dies.
bool channel_start(struct arena *arena, struct channel *channel, const struct launcher *launcher,
                   bool lasting, struct error *error);
// Only queues the message.
void channel_send(struct channel *channel, const struct message *message);
// What to poll for, and then what to do about it. Messages arrive in `reader`.
void channel_watch(const struct channel *channel, struct pollfd watched[CHANNEL_STREAMS]);
void channel_serve(struct channel *channel, const struct pollfd watched[CHANNEL_STREAMS]);
// SIGTERM, and SIGKILL if it is still there after a while.
void channel_stop(struct channel *channel);
