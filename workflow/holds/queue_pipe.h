// The named pipe that each waiting run has beside its lease file. It does three things:
//
//     its name    gives the run's lane and arrival, so a listing orders the queue with no file read
//     a byte      written to it by anyone wakes the run, which needs no inotify instance
//     its reader  is the run alone, so whoever has it open to write hears when the run has gone
//
// A lane is the runs of one user that wait for the same things. Only its first can start.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "workflow/holds/lease.h"

struct queue_pipe {
    const char *name, *lease_name;
    uint64_t lane, shape;
    int64_t since;
};

struct queue_pipes {
    LIST_FIELDS(struct queue_pipe);
};

// That of an entry of this user.
struct queue_pipe queue_pipe_of(struct arena *arena, const struct lease *entry,
                                const char *lease_name);
// False if it is not a pipe's name.
bool queue_pipe_parse(struct arena *arena, const char *name, struct queue_pipe *pipe);

// Each gives a descriptor, or -1. The first is the run's own, and begins woken. The second is
// anyone else's: it fails if the run has gone, and polls as POLLERR once the run goes.
int queue_pipe_create(struct arena *arena, const struct queue_pipe *pipe, struct error *error);
int queue_pipe_open(struct arena *arena, const struct queue_pipe *pipe);

void queue_pipe_wake(struct arena *arena, const struct queue_pipe *pipe);
// For how many seconds the run has left a waking unanswered; -1 if there is none.
int64_t queue_pipe_unanswered(int descriptor);
// A run counts as woken until it has tried, so it answers in two steps. The first tells whether it
// was woken. If it is woken again between the two, its pipe stays readable.
bool queue_pipe_begin_answer(int own);
void queue_pipe_end_answer(int own);

// A lane's turn is the time of an empty file, which lasts as long as the lane. 0 if it has none.
int64_t queue_lane_turn(struct arena *arena, uint64_t lane);
void queue_lane_set_turn(struct arena *arena, uint64_t lane, int64_t turn);
// False if it is not the name of such a file.
bool queue_lane_parse(const char *name, uint64_t *lane);

// This process's, in which an entry's `pid` means something; 0 where unknown.
int64_t queue_pid_namespace(void);
