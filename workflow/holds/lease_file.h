// The file that shows a lease to the machine's other users.
//
// It lies directly in /dev/shm, or in DPENGINE_CLAIMS_DIR. That folder is sticky and nobody's own,
// so no user can remove or replace another's file. The run's processes inherit a lock on the file,
// which is quick to test and is seen from any container that shares the folder.
#pragma once

#include <sys/stat.h>

#include "workflow/holds/lease.h"

#define LEASE_FOLDER_HELP \
    "set DPENGINE_CLAIMS_DIR, for every user, to a local folder that all may write in (mode 1777)"

// DPENGINE_CLAIMS_DIR, if that is set.
const char *lease_folder_or(const char *usual);
const char *lease_folder_path(void);
// Fails with STATUS_SYSTEM, saying that `action` on the folder has failed with errno.
bool lease_folder_fail(struct error *error, const char *action);

// That of the run's leading process. An agent's file adds a suffix to it.
const char *lease_file_name(struct arena *arena, const char *run_identity);
// The number of the run that a file's name stands for, or 0 if it is not a lease file's name.
uint64_t lease_file_run_number(const char *name);

const char *lease_file_path(struct arena *arena, const char *name);

// Each gives a descriptor, or -1. The first is locked, and children inherit it.
int lease_file_create(struct arena *arena, const char *name, struct error *error);
int lease_file_open(struct arena *arena, const char *name);
void lease_file_remove(struct arena *arena, const char *name);

bool lease_file_write(struct arena *arena, int file, const struct lease *lease,
                      struct error *error);
// NULL unless it is a small plain file: the name may be anyone's pipe or huge file.
const char *lease_file_read(struct arena *arena, int file, struct stat *status);
// The lease, with its user, if the file has one that is well formed.
bool lease_file_load(struct arena *arena, int file, struct lease *lease, struct stat *status);
const char *lease_file_owner(struct arena *arena, uid_t owner);
bool lease_file_is_locked(int file);
