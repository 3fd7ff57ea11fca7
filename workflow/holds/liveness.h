// Whether any process of a run still lives, with no daemon to ask.
//
// A run has a random token, and its processes inherit two things. One is a lock on the run's claim
// file (claims.h), which is quick to test and is seen from any container that shares the folder.
// The other outlives closed descriptors, setsid() and `env -i`: the token is their soft
// RLIMIT_LOCKS, a limit that Linux does not enforce and that every user can read in /proc.
//
// A run's mark is the line of text that the store keeps: "TOKEN PID-NAMESPACE BOOT-ID
// SLURM-JOB SLURM-RESTARTS HOSTNAME".
#pragma once

#include "base/error.h"

const char *run_mark_new(struct arena *arena, struct error *error);
// Makes this process, and all that it starts from now on, part of the run.
void run_mark_wear(const char *mark);

enum liveness {
    LIVENESS_ALIVE,
    LIVENESS_OVER,
    LIVENESS_UNKNOWN, // it ran on another machine or in another container, so must be taken to be
                      // alive
};

enum liveness run_liveness(struct arena *arena, const char *mark);

struct run_processes {
    LIST_FIELDS(uint64_t);
};

// The token of every live process in sight that belongs to some run.
struct run_processes run_processes_find(struct arena *arena);
bool run_processes_have(const struct run_processes *processes, uint64_t token);
// 0 if `mark` is not one.
uint64_t run_identity(const char *mark);

// Where claim files are kept, and the name of that of a run's leading process.
const char *run_folder(void);
const char *run_file_name(struct arena *arena, const char *mark);
#define RUN_FILE_PREFIX "dpengine-"

// Locks a claim file until the last process that has this descriptor is gone.
bool run_file_lock(int file);
bool run_file_is_locked(int file);
