#include "config/request.h"

#include <string.h>

#include "config/request/parts.h"
#include "config/request/run_rules.h"
#include "config/source.h"

static bool read_name(struct field field, const char **name, struct error *error)
{
    if (!field_require(field, error) || !field_word(field, name, error))
        return false;
    if ((*name)[strspn(*name, "0123456789")])
        return true;
    error_at(error, field.node->place, "the name \"%s\" would be taken for a placement's id",
             *name);
    return error_help(error, "put a letter in it: run-%s", *name);
}

static bool read_cluster(struct arena *arena, struct field field, struct request_file *file,
                         struct error *error)
{
    if (!field.node)
        return true;
    file->cluster_place = field.node->place;
    if (field.node->kind == NODE_MAPPING) {
        file->inline_cluster = field.node;
        return true;
    }
    const char *path = "";
    if (!field_word(field, &path, error))
        return false;
    file->cluster_path = path_beside(arena, field.node->place.source->path, path);
    return true;
}

static bool read_soft_placement(struct field field, unsigned *soft, struct error *error)
{
    static const char *const names[] = {"device", "spread", "within"};
    static const unsigned bits[] = {SOFT_DEVICE, SOFT_SPREAD, SOFT_WITHIN};
    bool all = false;
    if (field_flag(field, &all, error)) {
        *soft = all ? SOFT_DEVICE | SOFT_SPREAD | SOFT_WITHIN : 0;
        return true;
    }
    if (node_is_blank(field.node))
        return false;
    for (uint32_t i = 0; i < field_length(field); i++) {
        size_t choice = 0;
        if (!field_choice(field_item(field, i), names, COUNT_OF(names), &choice, error))
            return error_help(error, "write true, false, or some of [device, spread, within]");
        *soft |= bits[choice];
    }
    return true;
}

static bool read_gpus(struct arena *arena, struct field field, struct gpu_selection *gpus,
                      struct error *error)
{
    if (!field.key || node_is(field.node, "all"))
        return true;
    gpus->listed = true;
    gpus->place = field.node ? field.node->place : field.key->place;
    if (!field.node || node_is(field.node, "none"))
        return true;
    if (field.node->kind != NODE_LIST) {
        error_at(error, gpus->place, "`gpus` must be all, none, or a list of positions");
        return error_help(error, "write [0, 1] for each host's first two; to ask for a number of "
                                 "GPUs, give a job `tasks` or `devices_per_task`");
    }
    const struct yaml_node *given[MAX_GPUS] = {0};
    for (uint32_t i = 0; i < field.node->count; i++) {
        struct field item = field_item(field, i);
        uint32_t position = 0;
        if (!field_count(item, 0, MAX_GPUS - 1, &position, error))
            return false;
        if (given[position])
            return given_twice("position", item.node->text, item.node->place,
                               given[position]->place, error);
        given[position] = item.node;
        LIST_ADD(arena, &gpus->positions, position);
    }
    return true;
}

static bool read_framework(struct field field, enum framework *framework, struct error *error)
{
    static const char *const names[] = {[FRAMEWORK_PYTORCH] = "pytorch",
                                        [FRAMEWORK_TENSORFLOW] = "tensorflow",
                                        [FRAMEWORK_JAX] = "jax"};
    size_t choice = FRAMEWORK_PYTORCH;
    if (!field_choice(field, names, COUNT_OF(names), &choice, error))
        return false;
    *framework = (enum framework)choice;
    return true;
}

static bool read_match(struct field field, struct rule *rule, struct error *error)
{
    if (!field_require(field, error) ||
        !read_device_name(field, &rule->match, &rule->match_place, error))
        return false;
    struct device_name task, local;
    device_name_split(&rule->match, &task, &local);
    if (device_name_is_specification(&local, &DEVICE_NAME_ANY))
        return true;
    error_at(error, rule->match_place, "`match` has job, replica and task fields only");
    return error_help(error, "write `match: %s`, and give the device as `device: %s`",
                      device_name_text(error->arena, &task),
                      device_name_text(error->arena, &local));
}

static bool check_rule_ids(const struct request_reader *reader, const struct rule *rule)
{
    const struct device_name *match = &rule->match;
    size_t first = 0, end = reader->has_multi_device_tasks ? reader->request->jobs.count : 0;
    if (match->job.length) {
        first = map_find(&reader->job_names, match->job.start, match->job.length);
        end = first == MAP_ABSENT ? 0 : first + 1;
    }
    for (size_t i = first; i < end && rule->constraint.device.id != NAME_ANY; i++) {
        const struct job *job = &reader->request->jobs.items[i];
        if (match->replica < (int64_t)job->replicas && match->task < (int64_t)job->tasks &&
            !check_pinned_id(&rule->constraint, job, reader->error))
            return false;
    }
    return true;
}

static bool read_rules(struct request_reader *reader, struct field rules)
{
    struct error *error = reader->error;
    for (uint32_t i = 0; i < field_length(rules); i++) {
        union rule_keys keys;
        struct rule rule = {0};
        if (!keys_read(field_item(rules, i).node, &rule_key_set, keys.all, error) ||
            !read_match(keys.match, &rule, error) ||
            !read_constraint(reader, keys.device, keys.hosts, &rule.constraint) ||
            !check_rule_ids(reader, &rule))
            return false;
        LIST_ADD(reader->arena, &reader->request->rules, rule);
    }
    return true;
}

static bool check_is_request(const struct yaml_node *root, struct error *error)
{
    if (root->kind == NODE_NULL) {
        error_at(error, root->place, "the request is empty");
        return error_help(error, "the least is `{name: demo, jobs: [{name: worker}]}`");
    }
    if (yaml_get(root, "hosts") && !yaml_get(root, "jobs")) {
        error_at(error, (struct place){.source = root->place.source},
                 "this is a cluster file, not a request");
        return error_help(error, "name a request here, and this file with --cluster");
    }
    return true;
}

struct request_file *request_read(struct arena *arena, const struct source *source,
                                  struct error *error)
{
    struct request_file *file = NEW(arena, struct request_file);
    struct request *request = &file->request;
    struct request_reader reader = {
        .arena = arena, .request = request, .model_files = &file->model_files, .error = error};
    union request_keys keys;
    bool valid = (file->root = yaml_read(arena, source, error)) &&
                 check_is_request(file->root, error) &&
                 keys_read(file->root, &request_key_set, keys.all, error) &&
                 read_name(keys.name, &request->name, error) &&
                 read_cluster(arena, keys.cluster, file, error) &&
                 read_soft_placement(keys.soft_placement, &request->soft, error) &&
                 read_gpus(arena, keys.gpus, &request->gpus, error) &&
                 read_time_limit(keys.hold, &request->hold_seconds, error) &&
                 read_run_rules(arena, &keys, &request->run, error) &&
                 read_domain(keys.within, &request->within, error) &&
                 read_framework(keys.framework, &request->framework, error) &&
                 read_jobs(&reader, keys.jobs) && read_rules(&reader, keys.rules);
    return valid ? file : NULL;
}
