// The text by which a run's processes are found, as the store and lease files keep it:
//
//     NUMBER/BEGAN/MACHINE-ID PID-NAMESPACE BOOT-ID SLURM-JOB SLURM-RESTARTS HOSTNAME
//
// The number is random, except that its low bits are the pid of the run's leader, which made it.
// The rest says when and where the run began. Every process of the run carries the number as its
// soft RLIMIT_LOCKS. Linux does not enforce that limit, every user can read it in /proc, and it
// survives closed descriptors, setsid() and `env -i`.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// A field that the text lacks is NULL.
struct run_origin {
    const char *pid_namespace, *boot, *slurm_job, *slurm_restarts, *host, *machine_id;
    int64_t began; // in seconds since 1970; 0 where unknown
};

const char *run_identity_new(struct arena *arena, struct error *error);
// Makes this process, and all that it starts from now on, part of the run.
void run_identity_adopt(const char *identity);

// 0 if the text does not begin with a run's number.
uint64_t run_identity_number(const char *identity);
struct run_origin run_identity_origin(struct arena *arena, const char *identity);
// That of a run that would begin in this process, without `began` and `machine_id`.
struct run_origin run_origin_here(struct arena *arena);

// Whether the processes of `there` can be seen from `here`, which is on the same machine.
bool run_origin_sees(const struct run_origin *here, const struct run_origin *there);

struct run_numbers {
    LIST_FIELDS(uint64_t);
};

struct run_process {
    pid_t pid;
    uint64_t number;
};

struct run_processes {
    LIST_FIELDS(struct run_process);
};

// Each live process in sight that carries a number.
struct run_processes run_processes_list(struct arena *arena);
// 0 if it carries none, or has ended.
uint64_t run_number_of_process(pid_t pid);
// The pid that the run's leader has in its own PID namespace.
pid_t run_number_leader(uint64_t number);
// False also if it lives in another PID namespace.
bool run_number_leader_lives(uint64_t number);

// The number that each live process in sight carries, for those that carry one.
struct run_numbers run_numbers_of_processes(struct arena *arena);
bool run_numbers_have(const struct run_numbers *numbers, uint64_t number);
