#include "cli/command.h"
#include "config/cluster.h"
#include "config/import/node_list.h"
#include "config/source.h"
#include "config/trace.h"
#include "os/clock.h"
#include "report/progress.h"
#include "report/simulation.h"
#include "workflow/pool/default_cluster.h"

static struct {
    const char *cluster_path;
    enum { ON_FULL_WAIT, ON_FULL_DROP } on_full;
    enum form form;
} options;

static const struct option_spec option_table[] = {
    {"cluster", OPTION_TEXT(options.cluster_path, "FILE"),
     .help = "replay the trace on this cluster instead of the default one"},
    {"on-full", OPTION_ENUM(options.on_full, "ACTION", "wait|drop"),
     .help = "queue a job that does not fit (the default), or drop it"},
    OUTPUT_OPTION(options.form, FORMS_OF_ROWS),
    {0},
};

static bool read_inputs(const struct invocation *invocation, struct trace *trace,
                        const struct cluster **cluster, struct error *error)
{
    struct arena *arena = invocation->arena;
    const char *trace_path = invocation->operands.items[0];
    const char *cluster_path = options.cluster_path;
    if (!cluster_path) {
        const struct context *context = invocation_context(invocation, "/dev/null", error);
        if (!context)
            return false;
        cluster_path = context->cluster_path;
    }
    if (!cluster_path) {
        error_fail(error, STATUS_INPUT, "simulate needs a cluster to replay the trace on");
        return error_help(error,
                          "add --cluster FILE; `dpengine import local` describes this machine");
    }
    if (text_equal(trace_path, "-") && text_equal(cluster_path, "-")) {
        error_fail(error, STATUS_INPUT, "the trace and the cluster cannot both be standard input");
        return error_help(error, "save one of them in a file");
    }
    const struct source *source = source_read(arena, trace_path, error);
    if (!source || !trace_read(arena, source, trace, error) ||
        !(source = source_read(arena, cluster_path, error)))
        return false;
    *cluster = is_node_list(source) ? node_list_read(arena, source, error)
                                    : cluster_read(arena, source, NULL, error);
    if (*cluster)
        trace_split_jobs(arena, trace, *cluster);
    return *cluster;
}

static void show_progress(void *progress, size_t jobs_done)
{
    progress_update(progress, jobs_done);
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct trace trace;
    const struct cluster *cluster;
    if (!read_inputs(invocation, &trace, &cluster, error))
        return false;

    enum form form = options.form;
    struct progress progress =
        progress_start(stderr, "Simulating", trace.jobs.count, clock_seconds);
    struct simulate_options settings = {.drop = options.on_full == ON_FULL_DROP,
                                        .keep_devices = form != FORM_TABLE,
                                        .progress = show_progress,
                                        .observer = &progress};
    struct simulation simulation = simulate(invocation->arena, &trace, cluster, &settings);
    progress_clear(&progress);
    if (simulation.failure)
        return error_fail(error, STATUS_SYSTEM, "%s", simulation.failure);

    struct terminal out = terminal_open(stdout), notices = terminal_open(stderr);
    report_simulation_notices(invocation->arena, &notices, &simulation);
    report_simulation(invocation->arena, &out, form, &simulation);
    return true;
}

const struct command simulate_command = {
    .name = "simulate",
    .summary = "replay a trace of jobs on a cluster, and report allocation and waiting times",
    .operands = "TRACE",
    .examples =
        "dpengine simulate jobs.csv --cluster c.yaml  # report allocation, waits and locality\n"
        "dpengine history --trace | dpengine simulate - --cluster bigger.yaml  # replay "
        "your history on a larger cluster\n",
    .description =
        "Places the jobs of a CSV trace one by one, as `plan` would, on a cluster that starts "
        "empty. It neither reads nor writes the store.\n\n"
        "The trace has a header, and a row for each job. Only the column `gpus` is required: "
        "the number of GPUs for each task, or 0 for a CPU job. The other columns are `name`, "
        "`tasks`, `share`, `memory`, `cpus`, `host_memory`, `model` (with | between "
        "alternatives), and `submit` and `duration` in seconds. A job with no duration never "
        "ends. Alibaba's and Microsoft's public traces are read under their own headings, and "
        "--cluster takes Alibaba's list of nodes.\n\n"
        "A job that does not fit waits, and so do all the jobs behind it. A job that would "
        "not fit even the empty cluster is always dropped.",
    .options = option_table,
    .least_operands = 1,
    .most_operands = 1,
    .run = run,
};
