#include "config/keys.h"

#include <string.h>
#include <strings.h>

#include "config/typos.h"

#define KEY_NAME(key) #key,
#define KEY_SET_DEFINITION(set, KEYS, noun, top_level)                                            \
    static const char *const set##_key_names[] = {KEYS(KEY_NAME)};                                \
    const struct key_set set##_key_set = {#set, noun, set##_key_names, COUNT_OF(set##_key_names), \
                                          top_level};
KEY_SETS(KEY_SET_DEFINITION)

#define KEY_SET_ADDRESS(set, KEYS, noun, top_level) &set##_key_set,
const struct key_set *const key_sets[] = {KEY_SETS(KEY_SET_ADDRESS) NULL};

// What other schedulers call a key.
static const struct {
    const struct key_set *set;
    const char *typed, *meant;
} synonyms[] = {
    {&job_key_set, "gpus", "devices_per_task"},
    {&job_key_set, "gpus_per_task", "devices_per_task"},
    {&job_key_set, "ntasks", "tasks"},
    {&job_key_set, "nodelist", "hosts"},
    {&job_key_set, "cpus_per_task", "cpus"},
    {&job_key_set, "gpu_memory", "memory"},
    {&job_key_set, "environment", "env"},
    {&job_key_set, "cmd", "command"},
    {&mesh_key_set, "dim_names", "axes"},
    {&cluster_key_set, "nodes", "hosts"},
    {&host_key_set, "hostname", "names"},
    {&host_key_set, "name", "names"},
    {&request_key_set, "job", "jobs"},
    {&request_key_set, "max_restarts", "restarts"},
    {&request_key_set, "time_limit", "time"},
    {&request_key_set, "timeout", "time"},
    {&request_key_set, "walltime", "time"},
    {&request_key_set, "retries", "restarts"},
    {&gpus_key_set, "type", "model"},
    {&job_key_set, "ntasks_per_node", "tasks_per_host"},
    {&job_key_set, "nproc_per_node", "tasks_per_host"},
    {&nics_key_set, "bandwidth", "speed"},
    {&nics_key_set, "rate", "speed"},
    {&workload_key_set, "model", "config"},
    {&workload_key_set, "framework", "trainer"},
    {&workload_key_set, "seq_len", "sequence"},
    {&workload_key_set, "seq_length", "sequence"},
    {&workload_key_set, "sequence_length", "sequence"},
    {&workload_key_set, "global_batch_size", "global_batch"},
    {&workload_key_set, "micro_batch_size", "micro_batch"},
    {&workload_key_set, "local_batch_size", "micro_batch"},
    {&workload_key_set, "vpp", "chunks"},
    {&parallel_key_set, "dp_shard", "dp"},
    {&parallel_key_set, "fsdp", "dp"},
};

bool key_is_extension(const char *key)
{
    return strncasecmp(key, "x-", 2) == 0;
}

static size_t find_key(const struct key_set *set, const char *key)
{
    size_t at = 0;
    while (at < set->count && ((*key | 0x20) != *set->keys[at] || strcasecmp(key, set->keys[at])))
        at++;
    return at;
}

static const char *synonym_of(const struct key_set *set, const char *typed)
{
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (synonyms[i].set == set && strcasecmp(synonyms[i].typed, typed) == 0)
            return synonyms[i].meant;
    return NULL;
}

static bool unknown_key(const struct key_set *set, const struct yaml_node *key, struct error *error)
{
    if (!node_check_typing(key, error))
        return false;
    error_at(error, key->place, "unknown key \"%.60s\" in %s", key->text, set->noun);
    if (strpbrk(key->text, ":="))
        return error_help(error, "write `key: value`, with a space after the colon");
    if (key_is_extension(key->text))
        return error_help(error, "keys that begin x- belong at the top of the file");
    if (*key->text >= '0' && *key->text <= '9')
        return error_help(error, "inside { }, a comma ends a value; quote a value that has one");

    struct strings owners = {0};
    for (const struct key_set *const *other = key_sets; *other; other++)
        if (find_key(*other, key->text) < (*other)->count)
            LIST_ADD(error->arena, &owners, (*other)->noun);
    if (owners.count)
        error_note(error, "it is a key of %s", text_join(error->arena, &owners, " and of "));
    const char *meant = synonym_of(set, key->text);
    if (!meant && !owners.count)
        meant = text_closest(key->text, set->keys, set->count);
    if (meant)
        return error_help(error, "did you mean \"%s\"?", meant);
    return error_help(error, "%sthe keys of %s are %s",
                      owners.count ? "check its indentation; " : "", set->noun,
                      words_listed(error->arena, set->keys, set->count));
}

bool keys_read(const struct yaml_node *node, const struct key_set *set, struct field *fields,
               struct error *error)
{
    if (!yaml_expect(node, NODE_MAPPING, set->noun, error))
        return false;
    for (size_t i = 0; i < set->count; i++)
        fields[i] = (struct field){.name = set->keys[i], .owner = node};

    for (const struct yaml_pair *pair = node->pairs; pair < node->pairs + node->count; pair++) {
        size_t at = find_key(set, pair->key->text);
        if (at == set->count && set->top_level && key_is_extension(pair->key->text))
            continue;
        if (at == set->count)
            return unknown_key(set, pair->key, error);
        struct field *field = &fields[at];
        if (field->key) {
            error_at(error, pair->key->place, "the key \"%s\" is repeated", field->name);
            error_other(error, field->key->place, "it is also given here");
            return error_help(error, "remove one: letter case does not tell keys apart");
        }
        field->key = pair->key;
        field->node = pair->value->kind == NODE_NULL && pair->value->count ? NULL : pair->value;
    }
    return true;
}
