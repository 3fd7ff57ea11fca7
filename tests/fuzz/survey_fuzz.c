// Another box sends a survey in a report, and any user may write a file of looks.
#include <string.h>

#include "report/audit/gpus.h"
#include "tests/fuzz/fuzz.h"
#include "workflow/audit/gpu_rows.h"
#include "workflow/pool/box_report.h"

struct surveyed {
    struct usage *stored;
    struct box_facts facts;
};

static struct box_rows rows_of(const void *source, uint32_t host, struct arena *arena)
{
    const struct surveyed *box = source;
    return box_rows_of(arena, box->stored, host, &box->facts, 0);
}

static void show(struct arena *arena, const struct survey *survey)
{
    struct surveyed box = {usage_new(arena, machine_cluster(arena, survey->machine, "lab1")),
                           {.survey = survey}};
    struct gpu_listing listing = {1, rows_of, .source = &box};
    char *shown;
    size_t size;
    struct terminal terminal = {.file = open_memstream(&shown, &size)};
    report_gpus_table(arena, &terminal, &listing, 4);
    report_gpus_table(arena, &terminal, &listing, 200);
    report_gpus_data(arena, &terminal, FORM_JSON, &listing);
    fclose(terminal.file);
    FUZZ_CHECK(!memchr(shown, '\033', size));
    free(shown);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    const char *text = text_copy(&arena, (const char *)data, size);
    struct survey survey, again;
    if (survey_parse(&arena, text, &survey, &error)) {
        FUZZ_CHECK(survey_parse(&arena, survey_text(&arena, &survey), &again, &error));
        FUZZ_CHECK(again.leases.count == survey.leases.count);
        show(&arena, &survey);
    }

    if (*text) {
        struct message part = message_of_text(0, (enum verb) * text, (uint32_t)size, text + 1);
        box_report_read(&arena, &part, &(struct box_report){0});
    }

    const int64_t now = INT64_C(1800000000000);
    struct gpu_set *gpus = gpu_set_new(&arena, 1);
    gpus->gpus->uuid = "GPU-0";
    struct gpu_look last = {0};
    idle_looks_parse(text, gpus, now, &last);
    struct gpu_state state = {.activity = {.idle_ms = 14000, .millijoules = 9, .milliwatts = 1}};
    struct idle_time idle = gpu_look_next(last.at ? &last : NULL, &state, now).idle;
    FUZZ_CHECK(idle.seen >= 0 && idle.seen <= idle.estimated && idle.estimated <= now);
    arena_free(&arena);
    return 0;
}
