// The table of `gpus`. A host's name heads its rows, since a column for it would leave no room for
// commands in 80 columns.
#include <string.h>

#include "base/units.h"
#include "engine/request.h"
#include "report/audit/gpus.h"
#include "report/audit/gpus_layout.h"
#include "report/escape.h"

enum { USUAL_WIDTH = 80, MOST_LINES_OF_TROUBLE = 5 };
enum { LONG_IDLE_SECONDS = 1800, ESTIMATE_WORTH_SECONDS = 60 };

enum gpus_detail { EACH_GPU, ALIKE_JOINED, EACH_BOX };

struct gpus_table {
    struct arena *arena;
    size_t width;
    enum gpus_detail detail;
    struct gpus_lines lines;
    bool has_rows;
};

static const char *safe(const struct gpus_table *table, const char *text)
{
    return text ? text_format(table->arena, "%s", escape_terminal(table->arena, text)) : NULL;
}

static void add_heading(struct gpus_table *table, enum style style, const char *text,
                        size_t most_lines)
{
    const char *rest = safe(table, text), *indent = "";
    for (; most_lines > 1 && terminal_text_width(rest) + strlen(indent) > table->width;
         most_lines--, indent = "  ") {
        const char *space = memrchr(rest, ' ', table->width - MIN(table->width, 2));
        if (!space)
            break;
        const char *line = text_format(table->arena, "%s%.*s", indent, (int)(space - rest), rest);
        LIST_ADD(table->arena, &table->lines, (struct gpus_line){line, .styles = {style}});
        rest = space + 1;
    }
    LIST_ADD(
        table->arena, &table->lines,
        (struct gpus_line){text_format(table->arena, "%s%s", indent, rest), .styles = {style}});
}

// "NVIDIA GeForce RTX 4090" is "RTX 4090", and a MIG instance of GPU 1 is "1:3g.40gb".
static const char *short_model(const struct gpus_table *table, const struct gpu *gpu)
{
    static const char *const brands[] = {"NVIDIA ", "GeForce ", "Tesla ", "Quadro "};
    const char *model = gpu->model, *profile = model ? strstr(model, "MIG ") : NULL;
    if (gpu->mig_parent != NO_GPU)
        return safe(table, text_format(table->arena, "%d:%s", gpu->mig_parent,
                                       profile ? profile + strlen("MIG ") : "MIG"));
    for (size_t i = 0; model && i < COUNT_OF(brands); i++)
        if (strncmp(model, brands[i], strlen(brands[i])) == 0)
            model += strlen(brands[i]);
    return safe(table, model);
}

static const char *memory_text(struct arena *arena, int64_t used, uint64_t whole)
{
    const double gibibyte = 1 << 30;
    const char *of = whole ? text_format(arena, "%.0f", (double)whole / gibibyte) : NULL;
    if (used == NOT_MEASURED)
        return of;
    double amount = (double)used / gibibyte;
    return text_format(arena, "%.*f/%s", amount >= 0.05 && amount < 9.95, amount, of ? of : "?");
}

// "/home/ada/envs/x/bin/python train.py" is "python train.py".
static const char *what_user_does(struct arena *arena, const struct gpu_user *user)
{
    const char *left = user->seconds_left ? units_duration(arena, user->seconds_left) : NULL;
    if (!user->command && user->name)
        return left ? text_format(arena, "(%s left: %s)", left, user->name)
                    : text_format(arena, "(%s)", user->name);
    if (!user->command)
        return text_format(arena, "(process %d)", user->pid);
    const char *slash = memrchr(user->command, '/', strcspn(user->command, " "));
    return slash && *user->command == '/' ? slash + 1 : user->command;
}

static enum style style_of_state(enum gpu_row_state state)
{
    if (state >= GPU_ROW_DRAINED)
        return STYLE_BAD;
    if (state == GPU_ROW_BUSY || state == GPU_ROW_UNKNOWN)
        return STYLE_WARNING;
    return state == GPU_ROW_FREE ? STYLE_GOOD : STYLE_PLAIN;
}

static void set_state(struct gpus_line *line, enum gpu_row_state state)
{
    line->cells[GPUS_STATE] = state == GPU_ROW_BUSY ? "no hold" : gpu_row_state_name(state);
    line->styles[GPUS_STATE] = style_of_state(state);
}

static void set_user(const struct gpus_table *table, struct gpus_line *line,
                     const struct gpu_user *user)
{
    set_state(line, user->state);
    line->cells[GPUS_USER] = safe(table, user->user ? user->user : "?");
    if (user->placement)
        line->cells[GPUS_ID] = text_format(table->arena, "%jd", (intmax_t)user->placement);
    if (user->share && user->share < WHOLE_GPU)
        line->cells[GPUS_SHARE] = units_thousandths(table->arena, user->share);
    line->cells[GPUS_COMMAND] = safe(table, what_user_does(table->arena, user));
}

// Of joined GPUs it gives the mean use, and the shortest idle time.
static void set_measurements(struct arena *arena, struct gpus_line *line,
                             const struct gpu_row *rows, int64_t count)
{
    int64_t used = 0, busy = 0, seen = INT64_MAX, estimate = INT64_MAX;
    for (const struct gpu_row *row = rows; row < rows + count; row++) {
        used += row->memory_used;
        busy += row->utilisation;
        seen = MIN(seen, row->idle_for);
        estimate = MIN(estimate, row->idle_estimate);
    }
    if (!rows->gpu.partitioned)
        line->cells[GPUS_MEMORY] = memory_text(arena, used / count, rows->gpu.memory);
    if (rows->utilisation != NOT_MEASURED)
        line->cells[GPUS_UTIL] = text_format(arena, "%d%%", (int)((busy + count - 1) / count));
    // Seconds that tick would draw the eye all day.
    seen -= seen > 60 ? seen % 60 : 0;
    estimate -= estimate > 60 ? estimate % 60 : 0;
    if (estimate >= seen + ESTIMATE_WORTH_SECONDS)
        line->cells[GPUS_IDLE] = text_format(arena, "~%s", units_duration(arena, estimate));
    else if (seen > 0)
        line->cells[GPUS_IDLE] = units_duration(arena, seen);
    bool is_wasted = rows->users.count && estimate >= LONG_IDLE_SECONDS;
    line->styles[GPUS_IDLE] = is_wasted           ? STYLE_WARNING
                              : rows->users.count ? STYLE_PLAIN
                                                  : STYLE_DIM;
}

static void add_gpus(struct gpus_table *table, const struct gpu_row *row, int32_t count)
{
    struct arena *arena = table->arena;
    struct gpus_line line = {0};
    line.cells[GPUS_GPU] =
        count > 1 ? text_format(arena, "%d-%d", row->physical, row->physical + count - 1)
                  : text_format(arena, "%d", row->physical);
    line.cells[GPUS_MODEL] = short_model(table, &row->gpu);
    set_measurements(arena, &line, row, count);
    if (row->state > GPU_ROW_RUNNING || !row->users.count) {
        set_state(&line, row->state);
        line.cells[GPUS_COMMAND] = safe(table, row->detail);
        LIST_ADD(arena, &table->lines, line);
        line = (struct gpus_line){0};
    }
    LIST_EACH (user, &row->users) {
        set_user(table, &line, user);
        LIST_ADD(arena, &table->lines, line);
        line = (struct gpus_line){0};
    }
    table->has_rows = true;
}

static bool are_alike(const struct gpu_row *a, const struct gpu_row *b)
{
    bool alike = a->state == b->state && text_equal(a->gpu.model, b->gpu.model) &&
                 a->gpu.memory == b->gpu.memory && a->gpu.mig_parent == b->gpu.mig_parent &&
                 text_equal(a->detail, b->detail) && a->users.count == b->users.count &&
                 (a->memory_used < 0) == (b->memory_used < 0) &&
                 (a->utilisation < 0) == (b->utilisation < 0);
    for (size_t i = 0; alike && i < a->users.count; i++) {
        const struct gpu_user *one = &a->users.items[i], *other = &b->users.items[i];
        alike = one->state == other->state && text_equal(one->user, other->user) &&
                one->placement == other->placement && one->share == other->share;
    }
    return alike;
}

// "3 of 8 GPUs free, 2 runs waiting". Where there are no rows, it counts every other state too.
static const char *summary_of(const struct gpus_table *table, const struct box_rows *box)
{
    uint32_t counts[GPU_ROW_UNREACHABLE + 1] = {0};
    LIST_EACH (row, &box->gpus)
        counts[row->state]++;
    size_t all = box->gpus.count - counts[GPU_ROW_SPLIT];
    struct text text = {.arena = table->arena};
    if (all)
        text_add_format(&text, "%u of %zu GPU%s free", counts[GPU_ROW_FREE], all, text_plural(all));
    else
        text_add_string(&text, "no GPUs");
    if (box->waiting)
        text_add_format(&text, ", %s run%s waiting", units_count(table->arena, box->waiting),
                        text_plural(box->waiting));
    for (int state = GPU_ROW_BUSY; table->detail == EACH_BOX && state <= GPU_ROW_FAULTY; state++)
        if (counts[state] && state != GPU_ROW_SPLIT)
            text_add_format(&text, ", %u %s", counts[state],
                            state == GPU_ROW_BUSY ? "with no hold" : gpu_row_state_name(state));
    return text_string(&text);
}

static void add_box(struct gpus_table *table, const struct box_rows *box)
{
    struct arena *arena = table->arena;
    const char *host = terminal_fit(arena, safe(table, box->host), table->width / 2);
    const char *trouble = box_rows_trouble(arena, box);
    if (trouble)
        add_heading(table, box->why_silent || box->problem ? STYLE_BAD : STYLE_BOLD,
                    text_format(arena, "%s%s", host, trouble),
                    table->detail == EACH_GPU ? MOST_LINES_OF_TROUBLE : 1);
    if (!trouble || (!box->why_silent && box->waiting))
        add_heading(table, STYLE_BOLD, text_format(arena, "%s: %s", host, summary_of(table, box)),
                    1);
    if (box->warning && table->detail != EACH_BOX)
        add_heading(table, STYLE_WARNING, box->warning, MOST_LINES_OF_TROUBLE);
    if (table->detail == EACH_BOX || box->why_silent || !box->gpus.count)
        return;
    const struct gpu_row *end = box->gpus.items + box->gpus.count;
    for (const struct gpu_row *row = box->gpus.items, *next; row < end; row = next) {
        for (next = row + 1; table->detail == ALIKE_JOINED && next < end && are_alike(row, next);)
            next++;
        add_gpus(table, row, (int32_t)(next - row));
    }
}

// Returns how many boxes it has taken before there were too many lines.
static uint32_t add_boxes(struct gpus_table *table, const struct gpu_listing *listing,
                          size_t most_lines)
{
    table->lines.count = 0;
    table->has_rows = false;
    if (listing->warning)
        add_heading(table, STYLE_WARNING, listing->warning, 2);
    for (uint32_t i = 0; i < listing->box_count; i++) {
        struct box_rows box = listing->box(listing->source, i, table->arena);
        add_box(table, &box);
        if (table->lines.count + table->has_rows > most_lines)
            return i;
    }
    return listing->box_count;
}

// The last line stands for the boxes that there is no room for.
static void leave_out_rest(struct gpus_table *table, const struct gpu_listing *listing,
                           uint32_t first, size_t most_lines)
{
    first -= first > 0;
    table->lines.count = MIN(table->lines.count, most_lines - 1);
    uint64_t free = 0, silent = 0;
    for (uint32_t i = first; i < listing->box_count; i++) {
        struct arena scratch = {0};
        struct box_rows box = listing->box(listing->source, i, &scratch);
        silent += box.why_silent != NULL;
        LIST_EACH (row, &box.gpus)
            free += row->state == GPU_ROW_FREE;
        arena_free(&scratch);
    }
    struct arena *arena = table->arena;
    add_heading(
        table, silent ? STYLE_BAD : STYLE_DIM,
        text_format(arena, "… and %s more hosts with %s free%s; -o csv lists all",
                    units_count(arena, listing->box_count - first), units_count(arena, free),
                    silent ? text_format(arena, " (%ju did not answer)", (uintmax_t)silent) : ""),
        1);
}

void report_gpus_table(struct arena *arena, const struct terminal *terminal,
                       const struct gpu_listing *listing, size_t most_lines)
{
    struct gpus_table table = {.arena = arena,
                               .width = terminal->width ? terminal->width : USUAL_WIDTH};
    uint32_t taken;
    while ((taken = add_boxes(&table, listing, most_lines)) < listing->box_count &&
           table.detail < EACH_BOX)
        table.detail++;
    if (taken < listing->box_count)
        leave_out_rest(&table, listing, taken, MAX(most_lines, 1));
    gpus_lines_print(arena, terminal, &table.lines, table.width);
}
