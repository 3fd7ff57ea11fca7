// The commands that ask about the store, and those that change holds and drains by hand. Each
// prints its result to standard output, once it has let go of the store.
#pragma once

#include "report/cell.h"
#include "workflow/context.h"

// The options of `history`, as typed; NULL where not given.
struct history_options {
    const char *name, *user, *host, *gpu;
    const char *at, *since, *until;
    const char *limit, *test;
    enum form form;
};

bool audit_placements(const struct context *context, const struct history_options *options,
                      struct error *error);
bool audit_events(const struct context *context, const struct history_options *options,
                  struct error *error);
bool audit_checks(const struct context *context, const struct history_options *options,
                  struct error *error);
// GPU-hours by user.
bool audit_usage(const struct context *context, const struct history_options *options,
                 struct error *error);
// The past as a trace for `simulate`.
bool audit_trace(const struct context *context, const struct history_options *options,
                 struct error *error);
// The hosts and GPUs that all of `refs` used, the likeliest culprit first. The options choose the
// good runs that count in a device's favour.
bool audit_common(const struct context *context, const struct strings *refs,
                  const struct history_options *options, struct error *error);

bool audit_status(const struct context *context, enum form form, struct error *error);
// With no `before`, from the placement that `after` replaced.
bool audit_diff(const struct context *context, const char *before, const char *after,
                enum form form, struct error *error);

// These do all that they are asked, or nothing.
bool audit_release(const struct context *context, const struct strings *refs, bool force,
                   struct error *error);
// Each target is HOSTS[:GPU].
bool audit_drain(const struct context *context, const struct strings *targets, const char *reason,
                 struct error *error);
bool audit_resume(const struct context *context, const struct strings *targets,
                  struct error *error);
