#include <stdio.h>

#include "cli/command.h"
#include "workflow/pool/survey.h"

static bool run(struct invocation *invocation, struct error *error)
{
    const struct context *context = invocation_context(invocation, NULL, error);
    struct survey survey;
    if (!context || !survey_take(context, &survey, error))
        return false;
    puts(survey_text(invocation->arena, &survey));
    return true;
}

const struct command survey_command = {
    .name = "survey",
    .summary = "describe this machine's GPUs, leases and queue to another dpengine",
    .hidden = true,
    .run = run,
};
