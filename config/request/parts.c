#include "config/request/parts.h"

#include <string.h>

#include "base/units.h"

#define MAX_NAMED_HOSTS 8388608

bool read_domain(struct field field, struct domain_rule *rule, struct error *error)
{
    if (!field.node)
        return true;
    if (!field_word(field, &rule->name, error))
        return false;
    if (node_is(field.node, "nvlink"))
        rule->name = "nvlink";
    if (node_is(field.node, "host"))
        rule->name = "host";
    rule->place = field.node->place;
    return true;
}

bool read_device_name(struct field field, struct device_name *name, struct place *place,
                      struct error *error)
{
    *name = DEVICE_NAME_ANY;
    if (!field.node)
        return true;
    *place = field.node->place;
    const char *text = "";
    bool quoted_empty = field.node->kind == NODE_SCALAR && !field.node->count;
    return (quoted_empty || field_word(field, &text, error)) &&
           device_name_parse_typed(text, *place, name, error);
}

// Planning looks up every name of every list, so a short request could otherwise take minutes.
static bool count_named_hosts(struct request_reader *reader, const struct constraint *constraint,
                              size_t names)
{
    const char *list = text_join(reader->arena, &constraint->hosts, ",");
    uint32_t next = (uint32_t)reader->host_lists.count;
    if (map_add(reader->arena, &reader->host_lists, list, strlen(list), next) != next ||
        (reader->named_hosts += names) <= MAX_NAMED_HOSTS)
        return true;
    error_at(reader->error, constraint->hosts_place,
             "the request's host lists are past the limit of %s names",
             units_count(reader->arena, MAX_NAMED_HOSTS));
    return error_help(reader->error, "use `labels`, or the same list again, which counts once");
}

bool read_constraint(struct request_reader *reader, struct field device, struct field hosts,
                     struct constraint *constraint)
{
    size_t names = 0;
    if (!read_device_name(device, &constraint->device, &constraint->device_place, reader->error) ||
        !field_count_hosts(hosts, &names, reader->error))
        return false;
    if (!hosts.node)
        return true;
    for (uint32_t i = 0; i < field_length(hosts); i++)
        LIST_ADD(reader->arena, &constraint->hosts, field_item(hosts, i).node->text);
    constraint->hosts_place = hosts.node->place;
    return count_named_hosts(reader, constraint, names);
}

bool check_pinned_id(const struct constraint *constraint, const struct job *job,
                     struct error *error)
{
    if (constraint->device.id == NAME_ANY || job->devices_per_task == 1)
        return true;
    error_at(error, constraint->device_place,
             "%s is one device, but each task of \"%s\" has %u devices",
             device_name_local_text(error->arena, &constraint->device), job->name,
             job->devices_per_task);
    error_other(error, job->place, "the job sets `devices_per_task`");
    return error_help(error, "leave the id out; the top-level `gpus: [0, 1]` chooses among GPUs");
}

bool too_many_ranks(struct place place, struct error *error)
{
    error_at(error, place, "the request is past the limit of %s ranks",
             units_count(error->arena, MAX_RANKS));
    return error_help(error, "ask for fewer replicas, tasks or devices");
}

bool unknown_axis(const struct mesh *mesh, const struct yaml_node *name, struct error *error)
{
    const char *names[MAX_DIMENSIONS];
    for (uint32_t i = 0; i < mesh->axis_count; i++)
        names[i] = mesh->axes[i].name;
    error_at(error, name->place, "the mesh %s has no axis \"%s\"", mesh_text(error->arena, mesh),
             name->text);
    return help_with_words(error, name->text, names, mesh->axis_count);
}
