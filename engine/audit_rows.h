// What the audit commands find out: plain data, which workflow/audit/ fills in and report/audit/
// prints. Times are seconds since 1970. What is absent is 0 or NULL, and a GPU's index is NO_GPU.
#pragma once

#include "engine/attempt.h"
#include "engine/check.h"
#include "engine/request.h"

// A row of the `placements` view.
struct placement_row {
    int64_t id, replaced_id;
    const char *name, *user, *allocation;
    int64_t created_at, expires_at, ended_at;
    int64_t created_ms, ended_ms; // the same, to the millisecond
    const char *end_reason;
    uint64_t cost;
    uint32_t ranks, hosts, spares; // `hosts` have ranks
    uint64_t gpu_shares;           // the GPUs that it holds, its spares' too, in thousandths
    bool is_held_plan, running, is_example;
    int64_t run_id; // the next fields are of that run, and of its last attempt on this placement
    uint32_t attempt;
    const char *command, *outcome, *first_failed_task;
    int exit_status;                // NO_EXIT_STATUS unless a run has finished
    int64_t request_id, cluster_id; // for store_read_text; equal where the texts are
    const char *machine, *machine_id, *visibility, *version;
    const char *request; // YAML; NULL unless it was asked for
};

struct placement_rows {
    LIST_FIELDS(struct placement_row);
};

// A row of the `events` view.
struct event_row {
    const char *kind;         // one word, such as "refused" or "forced"
    int64_t placement_id;     // or 0
    const char *name;         // of the request, or NULL
    const char *detail;       // or NULL
    struct device_ref device; // all zeros unless it is about a host or GPU
    int64_t at;               // filled in by the store
    const char *user;         // by default, this one
};

struct event_rows {
    LIST_FIELDS(struct event_row);
};

// A row of the `checks` view.
struct finding_row {
    int64_t placement_id, checked_at;
    struct device_ref device;
    struct finding finding;
};

struct finding_rows {
    LIST_FIELDS(struct finding_row);
};

struct gpu_hours_row {
    const char *user;
    int64_t placements;
    double gpu_hours;
};

struct gpu_hours_rows {
    LIST_FIELDS(struct gpu_hours_row);
};

// A host or a GPU that several failed runs all used.
struct suspect_row {
    struct device_ref device; // with NO_GPU, the host
    // In how many of their attempts it was blamed, was suspected, and had the first task to fail.
    uint32_t blamed, suspected, failed_first;
    uint32_t good_runs; // how many runs finished on it
};

struct suspect_rows {
    LIST_FIELDS(struct suspect_row);
};

// A job of a past placement, in the columns of a trace. It stands for `replicas` equal lines.
struct trace_row {
    const char *name;
    uint32_t replicas, tasks, gpus;
    uint32_t share; // in thousandths, as is `cpus`
    uint64_t cpus, memory, host_memory;
    const char *models;       // alternatives, with "|" between them
    int64_t submit, duration; // `submit` counts from the first row's
};

// The duration of a placement that is still held.
#define TRACE_NO_DURATION INT64_MIN

struct trace_rows {
    LIST_FIELDS(struct trace_row);
};

enum status_row_state {
    ROW_CHECKING, // a reservation
    ROW_HELD,     // an idle hold
    ROW_RUNNING,  // a running hold, or the lease of another store's run
    ROW_WAITING,  // a queue entry, or a run that waits only in the store
    ROW_DRAINED,
    ROW_FAULTY, // a GPU for which the driver reports a fault
    ROW_BUSY,   // a GPU with a process that no hold or lease accounts for
};

struct status_row {
    enum status_row_state state;
    int64_t id; // of its placement
    const char *name, *user, *allocation;
    uint64_t gpu_shares;
    const char *devices; // "gpu[01-04]:0-7 gpu05:0-1"; may be empty
    const char *detail;
    int64_t since, expires_at;
    // Of a run that waits; each is 0 where unknown.
    size_t turn; // from 1
    uint64_t wanted_shares;
};

struct status_rows {
    LIST_FIELDS(struct status_row);
};

// All that keeps devices from a new plan.
struct status_listing {
    struct status_rows holders;     // holds and leases
    struct status_rows queue;       // in the order of their turns
    struct status_rows unavailable; // drained, faulty and busy devices
};

struct release_row {
    int64_t id;
    const char *name;
    const char *earlier_end; // why it had ended already; NULL if it has just been released
};

struct release_rows {
    LIST_FIELDS(struct release_row);
};

// Drains that differ only in their hosts.
struct drain_row {
    const char *devices; // "gpu[01-04]" or "gpu07:3", as `resume` takes it
    const char *user, *reason;
    int64_t since;
};

struct drain_rows {
    LIST_FIELDS(struct drain_row);
};
