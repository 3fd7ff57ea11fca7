// `logs`: what runs have printed.
#pragma once

#include "workflow/context.h"

struct logs_options {
    const char *ref;
    bool follows;                                        // until the runs have ended
    bool stays_local;                                    // no other host is asked
    bool (*on_output)(const char *bytes, size_t length); // false ends the command, with no error
};

// The logs of several runs get a heading each. Fails if no run that `ref` means has a log to show.
bool logs_show(const struct context *context, const struct logs_options *options,
               struct error *error);
