#include "config/request/parts.h"

#include "base/units.h"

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

bool read_constraint(struct arena *arena, struct field device, struct field hosts,
                     struct constraint *constraint, struct error *error)
{
    size_t host_count = 0;
    if (!read_device_name(device, &constraint->device, &constraint->device_place, error) ||
        !field_count_hosts(hosts, &host_count, error))
        return false;
    for (uint32_t i = 0; i < field_length(hosts); i++)
        LIST_ADD(arena, &constraint->hosts, field_item(hosts, i).node->text);
    if (hosts.node)
        constraint->hosts_place = hosts.node->place;
    return true;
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
