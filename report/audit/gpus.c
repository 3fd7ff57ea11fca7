#include "report/audit/gpus.h"

#include <string.h>

#include "engine/request.h"
#include "report/rows.h"

// clang-format off
#define COLUMNS_OF_BOTH                                                                      \
    {.name = "host"}, {.name = "physical"}, {.name = "model"}, {.name = "state"},            \
    {.name = "user"}, {.name = "placement"}, {.name = "memory_used"}, {.name = "memory"},    \
    {.name = "utilisation"}, {.name = "idle_for"}, {.name = "command"},                      \
    {.name = "idle_estimate"}, {.name = "share"}, {.name = "uuid"}, {.name = "mig_parent"},  \
    {.name = "waiting"}, {.name = "detail"}, {.name = "at"}
// clang-format on

static const struct column csv_columns[] = {COLUMNS_OF_BOTH, {0}};
static const struct column json_columns[] = {COLUMNS_OF_BOTH, {.name = "users"}, {0}};

const char *gpu_row_state_name(enum gpu_row_state state)
{
    static const char *const names[] = {[GPU_ROW_FREE] = "free",
                                        [GPU_ROW_UNKNOWN] = "unknown",
                                        [GPU_ROW_BUSY] = "busy",
                                        [GPU_ROW_HELD] = "held",
                                        [GPU_ROW_RUNNING] = "running",
                                        [GPU_ROW_SPLIT] = "split",
                                        [GPU_ROW_DRAINED] = "drained",
                                        [GPU_ROW_FAULTY] = "faulty",
                                        [GPU_ROW_UNREACHABLE] = "unreachable"};
    return names[state];
}

const char *box_rows_trouble(struct arena *arena, const struct box_rows *box)
{
    if (box->why_silent)
        return text_format(arena, " did not answer: %s", box->why_silent);
    if (box->problem)
        return text_format(arena, ": %s", box->problem);
    if (!box->is_surveyed || box->has_driver)
        return NULL;
    return box->gpus.count ? " has no NVIDIA driver, so nothing is measured"
                           : " has no NVIDIA driver, so it shows no GPU";
}

static const char *users_json(struct arena *arena, const struct gpu_row *row)
{
    struct text json = {.arena = arena};
    text_add_string(&json, "[");
    LIST_EACH (user, &row->users) {
        const struct {
            const char *key;
            struct output_cell cell;
        } members[] = {
            {"user", cell_text(user->user)},
            {"state", cell_text(gpu_row_state_name(user->state))},
            {"placement", cell_integer_unless(user->placement, 0)},
            {"name", cell_text(user->name)},
            {"share", cell_real((double)user->share / WHOLE_GPU)},
            {"seconds_left", cell_integer_unless(user->seconds_left, 0)},
            {"pid", cell_integer_unless(user->pid, 0)},
            {"command", cell_text(user->command)},
        };
        text_add_string(&json, user == row->users.items ? "{" : ", {");
        for (size_t i = 0; i < COUNT_OF(members); i++) {
            text_add_format(&json, "%s\"%s\": ", i ? ", " : "", members[i].key);
            cell_spell(&json, &members[i].cell, FORM_JSON);
        }
        text_add_string(&json, "}");
    }
    text_add_string(&json, "]");
    return text_string(&json);
}

static void add_once(struct arena *arena, struct strings *texts, const char *text)
{
    LIST_EACH (each, texts)
        if (text_equal(*each, text))
            return;
    if (text)
        LIST_ADD(arena, texts, text);
}

static void add_row(struct arena *arena, struct rows *rows, const struct box_rows *box,
                    const struct gpu_row *row, int64_t at)
{
    struct strings users = {0}, commands = {0};
    uint64_t share = 0;
    LIST_EACH (user, &row->users) {
        add_once(arena, &users, user->user);
        add_once(arena, &commands, user->command);
        share += user->share;
    }
    const struct output_cell cells[] = {
        cell_text(box->host),
        cell_integer_unless(row->physical, NO_GPU),
        cell_text(row->gpu.model),
        cell_text(gpu_row_state_name(row->state)),
        cell_text(users.count ? text_join(arena, &users, ",") : NULL),
        cell_integer_unless(row->users.count ? row->users.items->placement : 0, 0),
        cell_integer_unless(row->memory_used, NOT_MEASURED),
        cell_integer_unless((int64_t)row->gpu.memory, 0),
        cell_integer_unless(row->utilisation, NOT_MEASURED),
        cell_integer_unless(row->idle_for, NOT_MEASURED),
        cell_text(commands.count ? text_join(arena, &commands, "; ") : NULL),
        cell_integer_unless(row->idle_estimate, NOT_MEASURED),
        cell_real((double)share / WHOLE_GPU),
        cell_text(row->gpu.uuid),
        cell_integer_unless(row->gpu.mig_parent, NO_GPU),
        box->is_surveyed ? cell_integer((int64_t)box->waiting) : cell_null(),
        cell_text(box->why_silent ? box->why_silent
                  : row->detail   ? row->detail
                                  : box->problem),
        cell_time(at),
        cell_spelt(users_json(arena, row)),
    };
    rows_add(rows, cells);
}

void report_gpus_data(struct arena *arena, const struct terminal *terminal, enum form form,
                      const struct gpu_listing *listing)
{
    struct sheet sheet = {.columns = form == FORM_JSON ? json_columns : csv_columns};
    struct rows *rows = rows_begin(arena, terminal, form, &sheet);
    for (uint32_t i = 0; i < listing->box_count; i++) {
        struct arena scratch = {0};
        struct box_rows box = listing->box(listing->source, i, &scratch);
        // A box in trouble is never left out, though nothing is known of its GPUs.
        if (!box.gpus.count && (box.why_silent || box.problem))
            LIST_ADD(&scratch, &box.gpus,
                     (struct gpu_row){NO_GPU, GPU_UNKNOWN,
                                      box.why_silent ? GPU_ROW_UNREACHABLE : GPU_ROW_UNKNOWN,
                                      .memory_used = NOT_MEASURED, NOT_MEASURED, NOT_MEASURED,
                                      NOT_MEASURED});
        LIST_EACH (row, &box.gpus)
            add_row(&scratch, rows, &box, row, listing->at);
        arena_free(&scratch);
    }
    rows_end(rows);
}
