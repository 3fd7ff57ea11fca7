// Who runs a command, where and when.
#pragma once

#include "base/error.h"

struct context {
    struct arena *arena;
    const char *user;       // the real user's name, or their number if they have none
    const char *host;       // this machine's short name
    const char *allocation; // the id of the Slurm job that this runs in, or NULL
    const char *store_path; // the file and its folder need not exist
    bool store_is_personal; // it is the default one under the user's own folders
    int64_t now;            // seconds since 1970
};

// `store_option` is the value of --db, or NULL.
struct context *context_new(struct arena *arena, const char *store_option, struct error *error);
// Reads the clock again, after something slow.
void context_update_time(struct context *context);
// Tells the user something at once, on standard error.
void context_notice(const struct context *context, const char *format, ...) PRINTF_LIKE(2, 3);

// For the commands that have no store.
const char *this_host_name(struct arena *arena);
// Whether `name` is `localhost`, or this machine's name with or without a domain.
bool is_this_host(const char *this_host, const char *name);
