// Who runs a command, where and when.
#pragma once

#include "base/error.h"
#include "workflow/this_machine.h"

#define CLUSTER_VARIABLE "DPENGINE_CLUSTER"

struct context {
    struct arena *arena;
    const char *user;           // the real user's name, or their number if they have none
    const char *host;           // this machine's name, with its domain if it has one
    const char *machine_id;     // tells it from other machines of that name; NULL where unknown
    const char *allocation;     // the id of the Slurm job that this runs in, or NULL
    int64_t allocation_ends_at; // 0 where unknown
    const char *site_folder;    // DPENGINE_SITE, or /var/lib/dpengine if that exists; else NULL
    const char *state_folder;   // dpengine's own in the user's home, which need not exist; or NULL
    const char *store_path;     // the file and its folder need not exist
    bool store_is_for_everyone; // it is in the folder that an administrator made
    bool store_is_personal;     // it is in the user's own folders
    const char *cluster_path;   // the default cluster's; NULL if there is none, and inside Slurm
    bool cluster_is_the_sites;  // CLUSTER_VARIABLE does not name it
    int64_t now;                // times are seconds since 1970

    // Workflows print nothing. These get what the user should be told at once, and the caller sets
    // them. A warning is a failure that the command goes on after.
    void (*on_notice)(const char *notice);
    void (*on_warning)(const struct error *warning);
};

// `store_option` is the value of --db, or NULL.
struct context *context_new(struct arena *arena, const char *store_option, struct error *error);
// Reads the clock again, after something slow.
void context_update_time(struct context *context);
// The context's store, which touches no file until a transaction begins.
struct store *context_store(const struct context *context);
// Passes a sentence to `on_notice`.
void context_notice(const struct context *context, const char *format, ...) PRINTF_LIKE(2, 3);
