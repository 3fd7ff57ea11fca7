#include "report/audit/gpus.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/command.h"
#include "cli/screen.h"
#include "os/clock.h"
#include "workflow/audit/gpus.h"

enum { USUAL_INTERVAL = 2, LONGEST_INTERVAL = 3600, MOST_LINES = 200, USUAL_HEIGHT = 24 };

static struct {
    int64_t interval;
    const char *cluster;
    enum form form;
    const char *db;
} options;

static const struct option_spec option_table[] = {
    {"watch", OPTION_DURATION_OR(options.interval, USUAL_INTERVAL),
     .help = "keep it up to date, every 2s or every TIME, until q or Ctrl-C"},
    {"cluster", OPTION_TEXT(options.cluster, "FILE"),
     .help = "show this cluster instead of the default one"},
    OUTPUT_OPTION(options.form, FORMS_OF_ROWS),
    DB_OPTION(options.db),
    {0},
};

// What a table says in its headings goes to standard error beside JSON and CSV.
static void print_troubles(const struct context *context, const struct gpu_listing *listing)
{
    if (listing->warning)
        context_notice(context, "%s", listing->warning);
    for (uint32_t i = 0; i < listing->box_count; i++) {
        struct arena scratch = {0};
        struct box_rows box = listing->box(listing->source, i, &scratch);
        const char *trouble = box_rows_trouble(&scratch, &box);
        if (trouble)
            context_notice(context, "%s%s", box.host, trouble);
        if (box.warning)
            context_notice(context, "%s", box.warning);
        arena_free(&scratch);
    }
}

static void print(const struct terminal *terminal, const struct gpu_listing *listing, size_t lines)
{
    struct arena arena = {0};
    if (options.form == FORM_TABLE)
        report_gpus_table(&arena, terminal, listing, lines);
    else
        report_gpus_data(&arena, terminal, options.form, listing);
    arena_free(&arena);
}

// What would be printed, with the time after a table. The caller frees it.
static char *frame_of(const struct gpu_listing *listing, bool fills_screen)
{
    struct terminal terminal = terminal_open(stdout);
    size_t height = terminal.height ? terminal.height : USUAL_HEIGHT, size;
    char *frame, clock[16];
    if (!(terminal.file = open_memstream(&frame, &size)))
        out_of_memory();
    print(&terminal, listing, fills_screen ? MAX(height, 3) - 2 : MOST_LINES);
    struct tm local;
    strftime(clock, sizeof clock, "%T", localtime_r(&(time_t){listing->at}, &local));
    if (options.form == FORM_TABLE)
        terminal_print(&terminal, STYLE_DIM, fills_screen ? "%s, q quits" : "%s\n\n", clock);
    fclose(terminal.file);
    return frame;
}

// Returns false when the user has had enough.
static bool show_until(const struct gpu_listing *listing, double until)
{
    enum screen_event event;
    do {
        char *frame = frame_of(listing, true);
        screen_draw(frame);
        free(frame);
    } while ((event = screen_wait(until)) == SCREEN_NEEDS_DRAWING);
    return event == SCREEN_TIME_UP;
}

static bool append_and_sleep(const struct gpu_listing *listing, double until, bool is_first)
{
    char *frame = frame_of(listing, false);
    fputs(options.form == FORM_CSV && !is_first ? strchr(frame, '\n') + 1 : frame, stdout);
    free(frame);
    if (fflush(stdout) != 0)
        return false;
    for (double left; (left = until - clock_seconds()) > 0;)
        poll(NULL, 0, (int)(1e3 * left) + 1);
    return true;
}

static bool watch(struct gpu_viewer *viewer, struct error *error)
{
    bool fills_screen = options.form == FORM_TABLE && terminal_open(stdout).interactive;
    bool read = true;
    if (fills_screen) {
        screen_open();
        screen_draw("Looking…");
    }
    for (bool goes_on = true, is_first = true; goes_on; is_first = false) {
        struct arena arena = {0};
        struct gpu_listing listing;
        double next = clock_seconds() + (double)options.interval;
        read = gpu_viewer_read(viewer, &arena, &listing, error);
        goes_on = read && (fills_screen ? show_until(&listing, next)
                                        : append_and_sleep(&listing, next, is_first));
        arena_free(&arena);
    }
    if (fills_screen)
        screen_close();
    return read;
}

static bool print_once(const struct context *context, struct gpu_viewer *viewer,
                       struct error *error)
{
    struct gpu_listing listing;
    if (!gpu_viewer_read(viewer, context->arena, &listing, error))
        return false;
    if (options.form != FORM_TABLE)
        print_troubles(context, &listing);
    struct terminal terminal = terminal_open(stdout);
    print(&terminal, &listing, MOST_LINES);
    return output_flush(error);
}

static bool run(struct invocation *invocation, struct error *error)
{
    bool watches = option_given(invocation, &options.interval);
    if (watches && (options.interval < 1 || options.interval > LONGEST_INTERVAL))
        return error_fail(error, STATUS_INPUT, "--watch takes a time from 1s to 1h");
    const struct context *context = invocation_context(invocation, options.db, error);
    struct gpu_viewer *viewer =
        context ? gpu_viewer_open(context, options.cluster, watches, error) : NULL;
    if (!viewer)
        return false;
    bool done = watches ? watch(viewer, error) : print_once(context, viewer, error);
    gpu_viewer_close(viewer);
    return done;
}

const struct command gpus_command = {
    .name = "gpus",
    .summary = "show each GPU with its holder, memory, utilisation and idle time",
    .examples = "dpengine gpus  # this machine, or every box of the default cluster\n"
                "dpengine gpus --watch  # the same, kept up to date\n"
                "dpengine gpus -o json  # for a script\n",
    .description =
        "Gives a row for each GPU, whatever CUDA_VISIBLE_DEVICES says, and a line for each further "
        "holder and for anyone who uses it with no hold. The boxes of a pool are asked over ssh, "
        "and one that does not answer is marked. For the other hosts of a cluster that is no "
        "pool, it shows what the store knows.\n\n"
        "An idle time is one that the driver's records, or looks by any user's dpengine, show "
        "with no gap. One that begins with ~ is an estimate across a gap, in which the GPU drew "
        "no more than its idle power.\n\n"
        "It never starts CUDA, and never writes to the store.",
    .options = option_table,
    .run = run,
};
