// The files that show this machine's held plans and drains to users of other stores.
//
// They lie in /var/tmp, which outlasts a reboot, or in DPENGINE_CLAIMS_DIR. Each is written once.
// The folder is sticky, so Bo cannot remove the marker of a drain that Ada made.
// To resume it he adds an end marker with the same key. Ada's next command records his resume in
// her store and removes her file, and his next command then removes his.
#pragma once

#include <sys/types.h>

#include "store/drains.h"
#include "workflow/holds/lease.h"

enum marker_kind { MARKER_HOLD, MARKER_DRAIN, MARKER_END };

struct marker {
    enum marker_kind kind;
    uint64_t key;      // the same for every marker of one hold or drain
    const char *store; // the path of the store that has it
    uint64_t store_inode;
    const char *machine;    // the host name that wrote it
    int64_t id, expires_at; // of a hold; the time is in milliseconds, or 0
    struct lease lease;     // its user and `since` serve every kind
    struct drain drain;
    // Known once it has been read.
    const char *file_name;
    uid_t owner;
    const char *ended_by; // the owner of an end marker with this key, or NULL
};

struct markers {
    LIST_FIELDS(struct marker);
};

const char *marker_folder_path(void);
bool marker_is_file_name(const char *name);
// Files that are not well-formed markers are passed over, and a missing folder has none.
bool markers_read(struct arena *arena, struct markers *markers, struct error *error);
// It is on disk once this returns true.
bool marker_write(struct arena *arena, const struct marker *marker, struct error *error);
// Removes one that was read. If it is another user's and still binds, this ends it instead.
bool marker_take_down(struct arena *arena, const struct marker *marker, struct error *error);
// Adds an end marker for it.
bool marker_end(struct arena *arena, const struct marker *marker, struct error *error);

// Whether it is a hold or a drain that has neither been ended nor expired.
bool marker_binds(const struct marker *marker);
void marker_set_store(struct arena *arena, struct marker *marker, const struct store *store);
// What the store, inside a transaction, knows of its hold or drain. A copy of its store knows
// nothing.
enum record_state marker_state(struct store *store, const struct marker *marker);
// Whether a lease or its marker names a store, and not the one at this path. That a store has no
// hold for it does not tell: a run has its lease before it is recorded.
bool lease_is_of_another_store(const struct lease *lease, const char *store_path);

const char *marker_text(struct arena *arena, const struct marker *marker);
bool marker_parse(struct arena *arena, const char *text, struct marker *marker);
