#include "workflow/pool/proxy.h"
#include "cli/command.h"

static bool measures;

static const struct option_spec option_table[] = {
    {"measure", OPTION_FLAG(measures), .help = "send a survey before any request has come"},
    {0},
};

static bool run(struct invocation *invocation, struct error *error)
{
    // It opens no store, so a login's DPENGINE_DB must not stop it.
    struct context *context = invocation_context(invocation, "/dev/null", error);
    if (context)
        proxy_serve(context, measures);
    return context;
}

const struct command proxy_command = {
    .name = "proxy",
    .summary = "survey one box of a pool, and queue and lease there, under ssh",
    .operands = "",
    .examples = "dpengine proxy\n",
    .options = option_table,
    .hidden = true,
    .run = run,
};
