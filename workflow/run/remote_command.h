// A command for the dpengine of the host from which a run is led, which is reached through ssh.
#pragma once

#include "workflow/context.h"

struct remote_command {
    const char *host;
    struct strings words;
    const char *input; // may be NULL
    // May be NULL. It takes the output as it comes, and ends the command by returning false.
    bool (*on_output)(void *context, const char *bytes, size_t length);
    void *context;

    // Set by remote_command_run.
    int status;
    const char *output, *errors;
};

// `dpengine local-COMMAND --db STORE`, to which the caller adds ids.
struct remote_command remote_command_new(const struct context *context, const char *host,
                                         const char *command);
// Waits for as long as the command takes. It fails only if the host could not be reached, or was
// lost.
bool remote_command_run(struct arena *arena, struct remote_command *command, struct error *error);
// What the user would type on that host.
const char *remote_command_text(struct arena *arena, const struct remote_command *command);
