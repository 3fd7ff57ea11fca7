#include "report/summary/summary.h"

#include "base/units.h"
#include "report/attempts.h"
#include "report/escape.h"
#include "report/summary/attempts.h"
#include "report/summary/run.h"
#include "report/time_text.h"

// The most lines of each list. The picture of the plan shrinks on a short terminal or to make room
// for caveats, and the caveats only when there are very many.
struct picture_lines {
    size_t ranks, map, axes;
};

struct caveat_lines {
    size_t moves, troubles, relaxations, notices;
};

static const struct picture_lines full_picture = {6, 6, 7}, small_picture = {4, 3, 3};
static const struct caveat_lines full_caveats = {5, 4, 6, 4}, few_caveats = {3, 2, 4, 2};

enum { TALL_TERMINAL = 32, SOME_CAVEATS = 6, MANY_CAVEATS = 12, RUN_LINES = 3 };

static size_t count_caveat_lines(const struct screen *screen)
{
    return (screen->placement->run.id ? RUN_LINES : 0) + screen_count_attempt_lines(screen) +
           MIN(screen->placement->moves.count, full_caveats.moves) +
           MIN(screen_count_troubles(screen), full_caveats.troubles) +
           MIN(screen->plan->relaxed.count, full_caveats.relaxations) +
           MIN(screen->plan->notices.count, full_caveats.notices);
}

// A remark on the time may take three lines, so each list gives up one for it.
static struct picture_lines picture_beside_remarks(const struct screen *screen)
{
    const struct placement *placement = screen->placement;
    const char *remarks[] = {
        time_text_missing(screen->arena, &placement->results),
        time_text_replicas(screen->arena, placement),
        time_text_same_hosts(screen->arena, placement),
        time_text_non_blocking(placement, placement->results.time.host_order),
        time_text_workloads(screen->arena, screen->plan->request),
    };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(remarks); i++)
        count += remarks[i] != NULL;
    count = MIN(count, full_picture.ranks - small_picture.ranks);
    return (struct picture_lines){full_picture.ranks - count, full_picture.map - count,
                                  full_picture.axes - count};
}

static const char *date_text(struct arena *arena, int64_t seconds)
{
    struct text text = {.arena = arena};
    struct output_cell cell = cell_time(seconds);
    cell_spell(&text, &cell, FORM_TABLE);
    return text.bytes;
}

static bool has_ended(const struct placement_view *view)
{
    return view->placement->ended_at != 0;
}

static bool is_running(const struct placement *placement)
{
    return placement->run.state == RUN_IS_RUNNING && placement->run.placement_id == placement->id;
}

const char *summary_state(struct arena *arena, const struct placement_view *view)
{
    const struct placement *placement = view->placement;
    if (!placement->id)
        return "dry run, nothing is recorded or held";
    struct text text = {.arena = arena};
    text_add_format(&text, "placement %lld", (long long)placement->id);
    if (placement->user && !view->plan_arguments.count) // who has just planned it knows
        text_add_format(&text, " by %s", placement->user);
    if (has_ended(view))
        text_add_format(&text, ", ended %s (%s)", date_text(arena, placement->ended_at),
                        placement_end_text(arena, placement));
    else if (is_running(placement))
        text_add_string(&text, ", running");
    else if (!placement->expires_at)
        text_add_string(&text, ", held until released");
    else if (view->now && view->now < placement->expires_at)
        text_add_format(&text, ", held for another %s",
                        units_duration(arena, placement->expires_at - view->now));
    else
        text_add_format(&text, ", held until %s", date_text(arena, placement->expires_at));
    return text.bytes;
}

static void print_tensors(const struct screen *screen)
{
    const struct job *largest = NULL;
    size_t count = 0;
    LIST_EACH (job, &screen->plan->request->jobs) {
        count += job->tensors.count;
        if (job->tensors.count && (!largest || job->shard_memory > largest->shard_memory))
            largest = job;
    }
    if (largest)
        screen_paragraph(screen, STYLE_BOLD, "Tensors", "%zu, with shards of %s%s on a rank of %s",
                         count, count > largest->tensors.count ? "up to " : "",
                         units_size(screen->arena, largest->shard_memory), largest->name);
}

static void print_replacement(const struct screen *screen, size_t lines)
{
    const struct placement *placement = screen->placement;
    const char *heading = text_format(screen->arena, "%s placement %lld",
                                      placement->id ? "replaces" : "would replace",
                                      (long long)placement->replaced_id);
    if (placement->replaced_id)
        screen_print_moves(screen, heading, &placement->moves, lines);
}

static void print_notices(const struct screen *screen, size_t lines)
{
    screen_print_list(screen, STYLE_ACCENT, "Note", &screen->plan->notices, lines);
}

enum { MOST_NEXT = 3 };

struct next_command {
    const char *words, *purpose;
};

static const char *shell_words(struct arena *arena, const char *command,
                               const struct strings *arguments)
{
    struct text text = {.arena = arena};
    text_add_string(&text, command);
    LIST_EACH (argument, arguments)
        text_add_format(&text, " %s", escape_shell(arena, *argument));
    return text.bytes;
}

static bool has_commands(const struct request *request)
{
    LIST_EACH (job, &request->jobs)
        if (!job->command.count)
            return false;
    return true;
}

static size_t suggest_for_run(struct arena *arena, const struct run_row *run,
                              struct next_command *next)
{
    size_t count = 0;
    intmax_t id = run->id;
    if (run->log_path)
        next[count++] = (struct next_command){
            text_format(arena, "logs %jd%s", id, run_is_live(run) ? " -f" : ""), "see its output"};
    if (run_is_live(run))
        next[count++] = (struct next_command){text_format(arena, "cancel %jd", id), "end it"};
    return count;
}

static size_t suggest(const struct screen *screen, const struct placement_view *view,
                      struct next_command *next)
{
    struct arena *arena = screen->arena;
    long long id = view->placement->id;
    const struct strings *arguments = &view->plan_arguments;
    if (!id) {
        next[0] =
            (struct next_command){shell_words(arena, "plan", arguments), "hold these devices"};
        return arguments->count > 0;
    }
    if (has_ended(view)) {
        size_t count = suggest_for_run(arena, &view->placement->run, next);
        next[count] = (struct next_command){text_format(arena, "show %lld --request", id),
                                            "see what was asked for"};
        return count + 1;
    }
    if (is_running(view->placement))
        return suggest_for_run(arena, &view->placement->run, next);
    if (arguments->count && has_commands(screen->plan->request))
        next[0] = (struct next_command){shell_words(arena, "run", arguments), "launch it"};
    else
        next[0] = (struct next_command){text_format(arena, "export %lld --to env", id),
                                        "each task's environment"};
    next[1] = (struct next_command){text_format(arena, "release %lld", id), "end the hold"};
    return 2;
}

static void print_next(const struct screen *screen, struct next_command *next, size_t count,
                       const char *store)
{
    struct arena *arena = screen->arena;
    size_t widest = 0;
    const char *db =
        store && *store ? text_format(arena, " --db %s", escape_shell(arena, store)) : "";
    for (size_t i = 0; i < count; i++) {
        next[i].words =
            escape_terminal(arena, text_format(arena, "dpengine %s%s", next[i].words, db));
        widest = MAX(widest, terminal_text_width(next[i].words));
    }
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "" : "\n", screen->terminal->file);
        screen_label(screen, STYLE_BOLD, i ? "" : "Next");
        terminal_write(screen->terminal, STYLE_COMMAND, next[i].words);
        if (widest + 4 + terminal_text_width(next[i].purpose) <= screen->width)
            terminal_print(screen->terminal, STYLE_DIM, "%*s  # %s",
                           (int)(widest - terminal_text_width(next[i].words)), "", next[i].purpose);
        fputc('\n', screen->terminal->file);
    }
}

void summary_print(struct arena *arena, const struct terminal *terminal,
                   const struct placement_view *view)
{
    struct screen screen = screen_new(arena, terminal, view);
    size_t caveats = count_caveat_lines(&screen);
    bool cramped = caveats > SOME_CAVEATS || (terminal->height && terminal->height < TALL_TERMINAL);
    struct picture_lines picture = cramped ? small_picture : picture_beside_remarks(&screen);
    const struct caveat_lines *lines = caveats > MANY_CAVEATS ? &few_caveats : &full_caveats;
    screen_heading(&screen, view->placement->id && !has_ended(view) ? STYLE_GOOD : STYLE_PLAIN,
                   summary_state(arena, view));
    bool has_time = results_have_time(&view->placement->results);
    if (has_time)
        screen_print_time(&screen, picture.axes);
    screen_remark(&screen, "Workload", time_text_workloads(arena, screen.plan->request));
    screen_print_ranks(&screen, picture.ranks);
    screen_print_spares(&screen);
    screen_print_map(&screen, picture.map);
    if (!has_time)
        screen_print_cost(&screen, picture.axes);
    print_tensors(&screen);
    print_replacement(&screen, lines->moves);
    if (view->placement->run.id)
        screen_print_run(&screen, &view->placement->run, view->now);
    screen_print_attempts(&screen);
    screen_print_checks(&screen, lines->troubles);
    screen_print_relaxations(&screen, lines->relaxations);
    print_notices(&screen, lines->notices);
    struct next_command next[MOST_NEXT];
    print_next(&screen, next, suggest(&screen, view, next), view->db);
}

void summary_print_run(struct arena *arena, const struct terminal *terminal,
                       const struct run_row *run, int64_t now, const char *db)
{
    struct screen screen = screen_blank(arena, terminal);
    screen.plan = &(struct plan){.request = &(struct request){.name = run->name}};
    screen_heading(&screen, STYLE_PLAIN,
                   text_format(arena, "run %jd by %s on %s, accepted %s", (intmax_t)run->id,
                               run->user, run->host ? run->host : "an unknown host",
                               date_text(arena, run->accepted_at)));
    screen_print_run(&screen, run, now);
    struct next_command next[MOST_NEXT];
    size_t count = suggest_for_run(arena, run, next);
    if (run->state == RUN_IS_WAITING)
        next[count++] = (struct next_command){"status", "see what it waits for"};
    if (run->state == RUN_WAS_NOT_PLACED)
        next[count++] = (struct next_command){"history --events", "see its refusal in full"};
    print_next(&screen, next, count, db);
}

void summary_print_caveats(struct arena *arena, const struct terminal *terminal,
                           const struct placement_view *view)
{
    struct screen screen = screen_new(arena, terminal, view);
    print_replacement(&screen, full_caveats.moves);
    screen_print_spares(&screen);
    if (screen_count_troubles(&screen) || screen_misses_a_check(&screen))
        screen_print_checks(&screen, full_caveats.troubles);
    screen_print_relaxations(&screen, full_caveats.relaxations);
    print_notices(&screen, full_caveats.notices);
}
