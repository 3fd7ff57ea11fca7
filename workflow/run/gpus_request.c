#include "workflow/run/gpus_request.h"

#include <string.h>

#include "base/units.h"
#include "base/yaml_writer.h"
#include "config/source.h"
#include "engine/gpus.h"

static bool read_numbers(const struct gpus_request *typed, uint64_t *gpus, struct error *error)
{
    const struct place nowhere = {0};
    uint64_t unused;
    if (!units_parse_count(typed->gpus, nowhere, 0, MAX_GPUS, gpus, error))
        return error_note(error, "that is the value of --gpus");
    if (typed->memory && !units_parse_size(typed->memory, nowhere, &unused, error))
        return error_note(error, "that is the value of --memory");
    if (typed->share && !units_parse_thousandths(typed->share, nowhere, &unused, error))
        return error_note(error, "that is the value of --share");
    if (!*gpus && (typed->memory || typed->share || typed->model))
        return error_fail(
            error, STATUS_INPUT,
            "--memory, --share and --model describe GPUs, so mean nothing with --gpus 0");
    return true;
}

static void write_typed(struct yaml_writer *yaml, const char *key, const char *value)
{
    if (!value)
        return;
    yaml_writer_text(yaml, key);
    yaml_writer_quoted(yaml, value);
}

// "V100,A100" and "V100|A100" are alternatives.
static void write_models(struct arena *arena, struct yaml_writer *yaml, const char *models)
{
    char *rest = text_format(arena, "%s", models);
    yaml_writer_text(yaml, "model");
    yaml_writer_list(yaml, LAYOUT_BLOCK);
    for (const char *model; (model = strsep(&rest, ",|"));)
        yaml_writer_quoted(yaml, model);
    yaml_writer_end(yaml);
}

static void write_job(struct arena *arena, struct yaml_writer *yaml,
                      const struct gpus_request *typed, uint64_t gpus)
{
    yaml_writer_mapping(yaml, LAYOUT_BLOCK);
    yaml_writer_text(yaml, "name");
    yaml_writer_text(yaml, "main");
    yaml_writer_text(yaml, "device");
    yaml_writer_text(yaml, gpus ? "gpu" : "cpu");
    if (gpus) {
        yaml_writer_text(yaml, "devices_per_task");
        yaml_writer_number(yaml, gpus);
    }
    write_typed(yaml, "memory", typed->memory);
    write_typed(yaml, "share", typed->share);
    write_typed(yaml, "hosts", typed->host);
    if (typed->model)
        write_models(arena, yaml, typed->model);
    yaml_writer_end(yaml);
}

const struct source *gpus_request_yaml(struct arena *arena, const struct gpus_request *typed,
                                       struct error *error)
{
    uint64_t gpus;
    if (!read_numbers(typed, &gpus, error))
        return NULL;
    struct text text = {.arena = arena};
    struct yaml_writer *yaml = yaml_writer_open(&text);
    yaml_writer_mapping(yaml, LAYOUT_BLOCK);
    write_typed(yaml, "name", typed->name ? typed->name : "run");
    write_typed(yaml, "hold", typed->hold);
    yaml_writer_text(yaml, "jobs");
    yaml_writer_list(yaml, LAYOUT_BLOCK);
    write_job(arena, yaml, typed, gpus);
    yaml_writer_end(yaml);
    yaml_writer_end(yaml);
    yaml_writer_close(yaml);
    return source_from_bytes(arena, "<options>", text.bytes, text.length, error);
}

void gpus_request_reword(const struct source *request, struct error *error)
{
    if (error->place.source == request)
        error->place = (struct place){0};
    if (error->help && strstr(error->help, "soft_placement"))
        error->help = NULL;
    static const struct pair option_of_key[] = {
        {"devices_per_task:", "--gpus"}, {"memory:", "--memory"}, {"hold:", "--hold"}};
    for (size_t i = 0; i < COUNT_OF(option_of_key); i++) {
        size_t length = strlen(option_of_key[i].key);
        if (error->help && strncmp(error->help, option_of_key[i].key, length) == 0)
            error_help(error, "%s%s", option_of_key[i].value, error->help + length);
    }
}
