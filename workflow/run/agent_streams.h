// An agent's side of its first task's standard input and terminal: see leader_streams.h.
#pragma once

#include <poll.h>

#include "os/pseudo_terminal.h"
#include "workflow/agents/wire.h"
#include "workflow/run/task_setup.h"

enum { AGENT_STREAMS_WATCHED = 2 };

// Bytes on their way into a pipe or a terminal.
struct unwritten {
    struct text text;
    size_t written;
};

// Make it with agent_streams_new.
struct agent_streams {
    void (*send)(void *context, enum verb verb, uint32_t number, const char *bytes, size_t length);
    void *context;
    struct pollfd watched[AGENT_STREAMS_WATCHED]; // what agent_streams_serve waits for

    // Private.
    uint32_t kinds; // for the next task
    struct text modes;
    uint32_t window;
    int input; // the pipe to the task, or -1
    struct unwritten piece, keys;
    struct pseudo_terminal terminal;
    bool is_paused, is_suspended_by_leader;
};

struct agent_streams agent_streams_new(struct arena *arena);
// Takes any message from the leader. False if the launcher has lost some of the task's input.
bool agent_streams_hear(struct agent_streams *streams, const struct message *message);
// Gives the order what the leader has asked for since the last task, if anything. After the task
// has been started or has failed to, call agent_streams_started.
bool agent_streams_open(struct agent_streams *streams, struct task_order *order,
                        struct error *error);
void agent_streams_started(const struct task_order *order);
void agent_streams_serve(struct agent_streams *streams);
// Passes on what the task has left in its terminal, and tells how much of its input it has read.
void agent_streams_end(struct agent_streams *streams);
// Nothing more can come from the leader, so the input ends and the terminal hangs up.
void agent_streams_hang_up(struct agent_streams *streams);
