#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "config/model_config.h"
#include "config/model_request.h"
#include "config/samples.h"
#include "engine/request.h"

static struct {
    bool list;
    uint32_t gpus;
} options;

static const struct option_spec option_table[] = {
    {"list", OPTION_FLAG(options.list), .help = "name the samples, and say what each shows"},
    {"gpus", OPTION_COUNT(options.gpus, "N", 1, MAX_RANKS),
     .help = "split the model over N GPUs; by default, the first of 8, 16, 32... that holds it"},
    {0},
};

static bool fail_unknown(const char *typed, struct error *error)
{
    struct samples samples = samples_all();
    struct strings names = {0};
    LIST_EACH (sample, &samples)
        LIST_ADD(error->arena, &names, sample->name);
    const char *meant = text_closest(typed, names.items, names.count);
    error_fail(error, STATUS_INPUT, "there is no sample, file or folder called \"%s\"", typed);
    if (meant)
        return error_help(error, "did you mean `dpengine init %s`?", meant);
    if (strcasestr(typed, ".yaml") || strcasestr(typed, ".yml"))
        return error_help(error, "to save a request, type `dpengine init > %s`", typed);
    if (strchr(typed, '/'))
        error_note(error, "for a model on Hugging Face, download its config.json first");
    return error_help(error, "`dpengine init --list` names the samples");
}

static const char *text_for_model(struct arena *arena, const char *path, struct error *error)
{
    const struct source *source = model_config_source(arena, path, error);
    return source ? model_request_text(arena, source, options.gpus, error) : NULL;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct samples samples = samples_all();
    if (options.list) {
        LIST_EACH (sample, &samples)
            if (sample->subject)
                printf("%-20s %s\n", sample->name, sample->subject);
        return true;
    }
    const char *typed = invocation->operands.count ? invocation->operands.items[0] : "start";
    const struct sample *sample = samples_find(typed);
    if (sample && options.gpus) {
        error_fail(error, STATUS_INPUT, "--gpus goes with a model's config.json");
        return error_help(error, "dpengine init config.json --gpus %u", options.gpus);
    }
    if (!sample && !text_equal(typed, "-") && access(typed, F_OK) != 0)
        return fail_unknown(typed, error);
    const char *text = sample ? sample_text_whole(invocation->arena, sample)
                              : text_for_model(invocation->arena, typed, error);
    if (!text)
        return false;
    fputs(text, stdout);
    if (isatty(STDOUT_FILENO)) {
        const char *notice = "to save this, add `> job.yaml` or another file's name";
        print_notices(&(struct strings){&notice, 1, 1});
    }
    return true;
}

const struct command init_command = {
    .name = "init",
    .summary = "print a commented request to start from",
    .operands = "[SAMPLE | CONFIG]",
    .examples = "dpengine init > job.yaml  # one task on any free GPU\n"
                "dpengine init config.json --gpus 64 > job.yaml  # train this model\n"
                "dpengine init llama-405b | dpengine plan - --dry-run  # try a sample\n",
    .description =
        "Prints a request that needs no other file. CONFIG is a model's config.json from Hugging "
        "Face, or its folder. dpengine splits that model so that its weights, gradients and "
        "optimiser state take at most half of an 80 GiB GPU.\n\n"
        "A request that needs a cluster ends with a made-up one, so that you can plan it at once. "
        "Nothing can run on that cluster, and a plan on it is held for only ten minutes.",
    .options = option_table,
    .most_operands = 1,
    .run = run,
};
