// The store: one SQLite file that any number of processes and users share, with no daemon.
//
// Every other function in store/ is called inside a transaction, a writing one if it changes
// anything. After a failure, roll back or close. Others wait while a transaction is open, so copy
// out what is needed and end it before printing, checking or launching.
#pragma once

#include "store/types.h"

struct store;

// Touches no file yet. All that the store returns is in `arena`.
struct store *store_new(struct arena *arena, const struct store_setup *setup);
// Rolls back, gives up any reservation, and closes the file. The store may be used again.
void store_close(struct store *store);

// From now on it gives up on a locked file after a second, where it would wait ten minutes.
void store_wait_briefly(struct store *store);

// Creates and changes nothing: a store that does not exist reads as an empty one.
bool store_begin_reading(struct store *store, struct error *error);
// Waits its turn. Creates or upgrades the file if need be, and ends the placements that have
// expired or whose run or allocation is over.
bool store_begin_writing(struct store *store, struct error *error);
// Begins reading, but first records those ends too if the store may be written and needs no
// upgrade.
bool store_begin_auditing(struct store *store, struct error *error);
// Ends any kind of transaction. What was written is on disk once this returns true.
bool store_commit(struct store *store, struct error *error);
// Does nothing outside a transaction.
void store_rollback(struct store *store);

// As it was given. It needs no transaction.
const char *store_file_path(const struct store *store);
// Whether the transaction found a file.
bool store_exists(const struct store *store);
// Milliseconds since 1970. It needs no transaction.
int64_t store_clock(const struct store *store);
