// What the files of store/ share. Times here and in the tables are milliseconds since 1970.
#pragma once

#include <sqlite3.h>

#include "base/map.h"
#include "store/types.h"

enum { SECOND = 1000 };

// What has become of a hold by this moment.
struct hold_change {
    int64_t id;
    enum hold_state state;
    const char *end_reason; // NULL if the devices stay held
    int64_t ended_at;
};

// A run that its row calls live, and that has been found to be over.
struct dead_run {
    int64_t id;
    int64_t seen_at; // when it was last known to live
};

struct store {
    struct arena *arena;
    struct store_setup setup;

    sqlite3 *db; // NULL while there is no file, and every query then has no rows
    const char *journal_path;
    bool is_copy; // `db` is in memory, and lasts one transaction
    int file;     // our own descriptor, for the header and reservations' locks; or -1
    LIST(sqlite3_stmt *) statements;
    struct map statement_texts;

    // The first failure in this transaction, after which no statement runs.
    int failure, failure_errno;
    const char *failure_text;

    int64_t now;
    int64_t file_now; // by the file system's clock; 0 until this transaction has asked
    bool defers_suspension;
    bool is_beginning; // a transaction: it has no lock yet, so Ctrl-Z may stop it while it waits
    bool is_audit, told_of_wait;
    bool waits_briefly;
    bool is_in_a_hurry; // it waits neither for a lock nor for Slurm
    int64_t waited;     // in microseconds, for the lock now wanted

    // What has changed by itself and is not recorded yet. Both are sorted by id.
    LIST(struct hold_change) changed_holds;
    LIST(struct dead_run) dead_runs;
    // What this transaction has found out about processes. `waiters` says of each whether it died.
    struct arena liveness_arena;
    void *liveness_memo;
    struct map waiters;
    struct strings dead_waiters;
    bool has_sampled_waiters;
    struct map allocations; // whether each has ended, as Slurm said at `allocations_asked_at`
    int64_t allocations_asked_at;

    struct strings texts; // those that store_read_text has read
    struct map text_ids;

    int64_t recorded_id, recorded_at; // of the latest placement that this process has recorded

    int64_t reservation;    // this store's id in `hold`, once it has its lock; else 0
    bool usage_is_current;  // no change of state or reopening since store_read_usage
    unsigned usage_version; // of the file, at store_read_usage
};
