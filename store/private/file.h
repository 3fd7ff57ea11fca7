// The store as a file: who may open it, whether it is ours, and the locks that show that a
// reservation's process lives.
#pragma once

#include "store/private/state.h"

// Sets `store->file`, once the header shows that SQLite may be let near it. Without `may_create`, a
// store that does not exist leaves it at -1.
bool file_open(struct store *store, bool may_create, struct error *error);
// Only after SQLite has let go: closing any descriptor of a file drops the process's locks on it.
void file_close(struct store *store);
// Under the write lock: sees to it that the journal will belong to the store's group, whose members
// must be able to undo each other's interrupted writes.
void file_share_journal(const struct store *store);

// The lock lasts until file_close, or this process's end.
bool file_lock_reservation(struct store *store, int64_t id, struct error *error);
bool file_reservation_is_locked(const struct store *store, int64_t id);
