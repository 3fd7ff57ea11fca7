#include "store/store.h"

#include <time.h>
#include <unistd.h>

#include "base/random.h"
#include "os/suspension.h"
#include "store/private/file.h"
#include "store/private/hold_state.h"
#include "store/private/schema.h"
#include "store/private/sql.h"
#include "store/private/upgrade.h"

// In microseconds.
enum {
    LONGEST_DELAY = 250000,
    BRIEF_WAIT = 1000000,
    LONG_WAIT = 5000000,
    LONGEST_WAIT = 600000000
};

struct store *store_new(struct arena *arena, const struct store_setup *setup)
{
    // Counting SQLite's memory takes a mutex in every allocation. After its first use, this is
    // ignored.
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    struct store *store = NEW(arena, struct store);
    *store = (struct store){.arena = arena, .setup = *setup, .file = -1};
    return store;
}

const char *store_file_path(const struct store *store)
{
    return store->setup.path;
}

bool store_exists(const struct store *store)
{
    return store->db != NULL;
}

int64_t store_clock(const struct store *store)
{
    return store->setup.clock();
}

static void detach(struct store *store)
{
    sql_close(store);
    file_close(store);
    liveness_forget(store);
    store->is_copy = store->usage_is_current = false;
    store->reservation = 0;
}

void store_close(struct store *store)
{
    store_rollback(store);
    detach(store);
}

// Delays grow, or hundreds of waiting planners would take the CPU from the one that has the lock.
// They are uneven so that those do not wake together.
static int wait_for_lock(void *context, int attempts)
{
    struct store *store = context;
    if (store->is_in_a_hurry)
        return false;
    if (!attempts)
        store->waited = 0;
    if (store->waited > LONG_WAIT && !store->told_of_wait && store->setup.on_notice) {
        store->told_of_wait = true;
        store->setup.on_notice(text_format(
            store->arena, "waiting for another program to finish with %s", store->setup.path));
    }
    uint64_t jitter = mix_bits((uint64_t)getpid() << 32 | (uint32_t)attempts);
    long longest = MIN(500 * (attempts + 1L) + store->waited / 8, LONGEST_DELAY);
    long delay = 100 + (long)(jitter % (uint64_t)longest);
    if (store->is_beginning)
        suspension_allow(&store->defers_suspension);
    nanosleep(&(struct timespec){.tv_nsec = delay * 1000}, NULL);
    if (store->is_beginning)
        suspension_defer(&store->defers_suspension);
    store->waited += delay;
    return store->waited < (store->waits_briefly ? BRIEF_WAIT : LONGEST_WAIT);
}

void store_wait_briefly(struct store *store)
{
    store->waits_briefly = true;
}

static void open_database(struct store *store, const char *name)
{
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    sql_check(store, sqlite3_open_v2(name, &store->db, flags, NULL));
    if (store->failure)
        return;
    sqlite3_extended_result_codes(store->db, true);
    sqlite3_busy_handler(store->db, wait_for_lock, store);
    // A rollback journal, since WAL needs memory that all writers share and hosts share none. Where
    // the journal is not kept, its removal is the commit, and only EXTRA syncs that.
    sql_script(store, "PRAGMA synchronous=EXTRA; PRAGMA secure_delete=FAST");
}

static bool attach(struct store *store, bool writing, struct error *error)
{
    if (store->db)
        return true;
    if (!file_open(store, writing, error))
        return false;
    const char *path = store->setup.path;
    if (store->file < 0)
        return true;
    // "./" keeps SQLite from reading a meaning into names such as ":memory:" and "file:x".
    open_database(store, path[0] == '/' ? path : text_format(store->arena, "./%s", path));
    if (!sql_succeeded(store, error)) {
        detach(store);
        return false;
    }
    // SQLite has resolved any links in the path.
    store->journal_path =
        text_format(store->arena, "%s-journal", sqlite3_db_filename(store->db, "main"));
    return true;
}

// A reader may not change the file, so it upgrades a copy.
static void switch_to_copy(struct store *store)
{
    sqlite3 *copy = NULL;
    sql_check(store, sqlite3_open(":memory:", &copy));
    sqlite3_backup *backup =
        store->failure ? NULL : sqlite3_backup_init(copy, "main", store->db, "main");
    sql_check(store, backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM);
    sql_check(store, sqlite3_backup_finish(backup));
    sql_close(store);
    store->db = copy;
    store->is_copy = true;
    sql_script(store, "BEGIN");
}

static bool lock_and_refresh(struct store *store, bool writing, struct strings *allocations,
                             struct error *error)
{
    store->failure = SQLITE_OK;
    store->is_beginning = true;
    suspension_defer(&store->defers_suspension);
    if (!attach(store, writing, error))
        return false;
    if (!store->db) {
        store->now = store->setup.clock();
        store->changed_holds.count = store->dead_runs.count = 0;
        return true;
    }
    // An NFS client remembers that a file was missing, and would overlook a crashed writer's
    // journal.
    if (writing && file_can_keep_journal(store))
        sql_script(store, "PRAGMA journal_mode=PERSIST; PRAGMA journal_size_limit=1048576");
    sql_script(store, writing ? "BEGIN IMMEDIATE" : "BEGIN");
    int64_t version = sql_first_integer(store, sql_query(store, "PRAGMA user_version", NULL, 0));
    store->is_beginning = false;
    if (!sql_succeeded(store, error) || !schema_is_known(store, version, error))
        return false;
    if (writing)
        file_prepare_journal(store);
    if (version < SCHEMA_VERSION && !writing)
        switch_to_copy(store);
    if (version < SCHEMA_VERSION && !upgrade_store(store, version, error))
        return false;
    store->now = store->setup.clock();
    store->file_now = 0;
    hold_states_refresh(store, writing, allocations);
    return sql_succeeded(store, error);
}

static bool begin(struct store *store, bool writing, struct error *error)
{
    struct strings allocations = {0};
    bool begun = lock_and_refresh(store, writing, &allocations, error);
    if (begun && allocations.count && !store->is_in_a_hurry) {
        store_rollback(store);
        hold_states_ask_slurm(store, &allocations);
        begun = lock_and_refresh(store, writing, &allocations, error);
    }
    if (begun && writing)
        hold_states_record(store);
    if (begun && sql_succeeded(store, error))
        return true;
    store_rollback(store);
    return false;
}

bool store_begin_reading(struct store *store, struct error *error)
{
    return begin(store, false, error);
}

bool store_begin_writing(struct store *store, struct error *error)
{
    return begin(store, true, error);
}

bool store_begin_auditing(struct store *store, struct error *error)
{
    store->is_audit = true;
    if (!store_begin_reading(store, error))
        return false;
    if (!hold_states_need_recording(store) || store->is_copy ||
        sqlite3_db_readonly(store->db, "main"))
        return true;
    store_rollback(store);
    struct error unwritable = {.arena = store->arena};
    if (store_begin_writing(store, &unwritable))
        store_commit(store, &unwritable);
    return store_begin_reading(store, error);
}

bool store_commit(struct store *store, struct error *error)
{
    sql_reset_all(store);
    int64_t changes = file_count_changes(store);
    sql_script(store, "COMMIT");
    bool committed = sql_succeeded(store, error);
    store_rollback(store);
    // A failed sync may have come after the commit. Reading undoes one that was not complete.
    if (store->failure == SQLITE_IOERR_FSYNC && store->db &&
        sqlite3_exec(store->db, "PRAGMA user_version", NULL, NULL, NULL) == SQLITE_OK &&
        file_count_changes(store) != changes)
        error_note(error, NOT_DURABLE);
    return committed;
}

void store_rollback(struct store *store)
{
    if (store->db) {
        sql_reset_all(store);
        // Closing rolls back too, and needs no memory to do it.
        if (store->is_copy || (!sqlite3_get_autocommit(store->db) &&
                               sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL) != SQLITE_OK))
            detach(store);
    }
    suspension_allow(&store->defers_suspension);
}
