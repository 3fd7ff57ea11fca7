#include "config/cluster.h"

#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "config/cluster_gpus.h"
#include "config/cluster_network.h"
#include "config/pods.h"
#include "engine/host_name.h"
#include "engine/visibility.h"

// Numbers values from 0, giving the same number to those that are written alike.
struct value_numbering {
    struct map by_node, by_content;
    uint32_t count;
};

// What makes two hosts one kind.
struct kind_key {
    uint64_t cpus, memory, gpus, labels, visible, nic_count, nic_speed;
};

struct cluster_reader {
    struct arena *arena, scratch;
    struct cluster *cluster;
    const char *this_host;
    union host_keys defaults;
    struct value_numbering gpu_numbers, label_numbers, visible_numbers;
    LIST(const struct gpu_set *) gpu_sets;
    LIST(struct pairs) labels;
    struct map kinds;
    struct text content;
    const struct yaml_node **entry_of_host;
    struct error *error;
};

static void add_content(struct text *text, const struct yaml_node *node)
{
    uint32_t head = node->count << 2 | node->kind;
    text_add(text, (const char *)&head, sizeof head);
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR)
        text_add(text, node->text, node->count);
    for (uint32_t i = 0; node->kind == NODE_LIST && i < node->count; i++)
        add_content(text, node->items[i]);
    for (uint32_t i = 0; node->kind == NODE_MAPPING && i < node->count; i++) {
        add_content(text, node->pairs[i].key);
        add_content(text, node->pairs[i].value);
    }
}

// `node` may be NULL. A default or an alias is known by its address, without being read again.
static uint32_t number_of(struct cluster_reader *reader, struct value_numbering *numbering,
                          const struct yaml_node *node)
{
    uint32_t number = map_find(&numbering->by_node, &node, sizeof node);
    if (number != MAP_ABSENT)
        return number;

    struct arena *scratch = &reader->scratch;
    struct text *content = &reader->content;
    content->length = 0;
    if (node)
        add_content(content, node);
    number = map_find(&numbering->by_content, text_string(content), content->length);
    if (number == MAP_ABSENT)
        number = map_add(scratch, &numbering->by_content,
                         text_copy(scratch, content->bytes, content->length), content->length,
                         numbering->count++);
    return map_add(scratch, &numbering->by_node, COPY_ARRAY(scratch, &node, 1), sizeof node,
                   number);
}

static bool read_visible(struct cluster_reader *reader, struct field field, struct host_kind *kind)
{
    if (!field.node)
        return true;
    struct strings entries = {0};
    for (uint32_t i = 0; i < field_length(field); i++) {
        const char *entry = "";
        if (!field_text(field_item(field, i), &entry, reader->error))
            return false;
        LIST_ADD(&reader->scratch, &entries, entry);
    }
    struct visibility visibility = {.text = text_join(&reader->scratch, &entries, ","),
                                    .place = field.node->place};
    return visibility_parse(reader->arena, &visibility, kind->gpus, &kind->visible, reader->error);
}

// Reads the parts of a kind that no earlier host had.
static bool read_kind_key(struct cluster_reader *reader, const union host_keys *keys,
                          struct kind_key *key)
{
    struct error *error = reader->error;
    bool unique_gpus = yaml_get(keys->gpus.node, "uuids"); // so not worth remembering
    struct nics nics = {0};
    if (!cluster_read_nics(keys->nics, &nics, error))
        return false;
    *key = (struct kind_key){
        .cpus = NO_LIMIT,
        .memory = NO_LIMIT,
        .gpus = unique_gpus ? reader->gpu_numbers.count++
                            : number_of(reader, &reader->gpu_numbers, keys->gpus.node),
        .labels = number_of(reader, &reader->label_numbers, keys->labels.node),
        .visible = number_of(reader, &reader->visible_numbers, keys->visible.node),
        .nic_count = nics.count,
        .nic_speed = nics.speed,
    };
    if (key->gpus == reader->gpu_sets.count) {
        const struct gpu_set *set = cluster_read_gpus(reader->arena, keys->gpus, error);
        if (!set)
            return false;
        LIST_ADD(&reader->scratch, &reader->gpu_sets, set);
    }
    if (key->labels == reader->labels.count) {
        struct pairs labels = {0};
        if (!field_labels(reader->arena, keys->labels, &labels, error))
            return false;
        LIST_ADD(&reader->scratch, &reader->labels, labels);
    }
    return field_thousandths(keys->cpus, &key->cpus, error) &&
           field_size(keys->memory, &key->memory, error);
}

static bool read_kind(struct cluster_reader *reader, const union host_keys *keys, uint32_t *index)
{
    struct kind_key key;
    if (!read_kind_key(reader, keys, &key))
        return false;
    *index = map_find(&reader->kinds, &key, sizeof key);
    if (*index != MAP_ABSENT)
        return true;

    struct host_kind kind = host_kind_plain(reader->arena, reader->gpu_sets.items[key.gpus]);
    kind.cpus = key.cpus;
    kind.memory = key.memory;
    kind.nics = (struct nics){(uint32_t)key.nic_count, key.nic_speed};
    kind.labels = reader->labels.items[key.labels];
    if (!read_visible(reader, keys->visible, &kind))
        return false;
    *index = cluster_add_kind(reader->arena, reader->cluster, kind);
    map_add(&reader->scratch, &reader->kinds, COPY_ARRAY(&reader->scratch, &key, 1), sizeof key,
            *index);
    return true;
}

static bool read_position(struct cluster_reader *reader, struct field at, uint32_t *domain)
{
    struct error *error = reader->error;
    const struct strings *levels = &reader->cluster->levels;
    const char *path[MAX_LEVELS] = {0};
    const struct yaml_pair *pairs;
    uint32_t count;
    if (!field_mapping(at, &pairs, &count, error))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        size_t level = 0;
        if (!cluster_read_level(reader->cluster, field_with(at, pairs[i].key), &level, error))
            return false;
        if (path[level])
            return given_twice("level", levels->items[level], pairs[i].key->place,
                               pairs[i].key->place, error);
        if (!field_word(field_with(at, pairs[i].value), &path[level], error))
            return false;
    }
    for (size_t level = 0; level < levels->count; level++) {
        if (!path[level]) {
            error_at(error, (at.node ? at.node : at.owner)->place, "the host's %s is not given",
                     levels->items[level]);
            return error_help(error, "name it in `at`, with every other level: `at: {%s: ...}`",
                              levels->items[level]);
        }
    }
    *domain = cluster_add_domain(reader->arena, reader->cluster, path);
    return true;
}

static bool read_entry_keys(const struct cluster_reader *reader, const struct yaml_node *entry,
                            union host_keys *keys)
{
    if (!keys_read(entry, &host_key_set, keys->all, reader->error))
        return false;
    for (size_t i = 0; i < COUNT_OF(keys->all); i++)
        if (!keys->all[i].key && reader->defaults.all[i].key)
            keys->all[i] = reader->defaults.all[i];
    return true;
}

// For showing an earlier host's lines in an error.
static union host_keys keys_of_host(const struct cluster_reader *reader, uint32_t host)
{
    union host_keys keys;
    read_entry_keys(reader, reader->entry_of_host[host], &keys);
    return keys;
}

// Fails if a GPU of the host that was just added has the UUID of an earlier GPU.
static bool check_uuids(const struct cluster_reader *reader, const union host_keys *keys)
{
    const struct cluster *cluster = reader->cluster;
    struct error *error = reader->error;
    uint32_t host = (uint32_t)cluster->hosts.count - 1;
    const struct gpu_set *set = cluster_kind(cluster, host)->gpus;
    for (uint32_t i = 0; i < set->count; i++) {
        if (!set->gpus[i].uuid)
            continue;
        struct device device = {host, (int16_t)i, 0};
        struct device first = cluster_find_device(cluster, cluster_device_ref(cluster, device));
        if (first.host == host && first.physical == device.physical)
            continue;
        struct place place = cluster_uuid_place(keys->gpus, i, error);
        struct field first_gpus = keys_of_host(reader, first.host).gpus;
        if (first.host == host || first_gpus.node != keys->gpus.node)
            return given_twice("UUID", set->gpus[i].uuid, place,
                               cluster_uuid_place(first_gpus, first.physical, error), error);
        error_at(error, place, "%s and %s cannot have the same `uuids`",
                 cluster->hosts.items[first.host].name, cluster->hosts.items[host].name);
        error_other(error, keys->names.node->place, "the host is named here");
        return error_help(error, "give each host an entry with its own UUIDs, or leave them out");
    }
    return true;
}

static bool add_host(struct cluster_reader *reader, const union host_keys *keys, struct host host)
{
    struct cluster *cluster = reader->cluster;
    const char *own = reader->this_host;
    if (own && (strcasecmp(host.name, "localhost") == 0 || strcasecmp(host.name, own) == 0)) {
        host.name = own;
        cluster->local_host = (uint32_t)cluster->hosts.count;
    }
    if (cluster_add_host(reader->arena, cluster, host))
        return !cluster->uuids.count || check_uuids(reader, keys);

    union host_keys first = keys_of_host(reader, cluster_find_host(cluster, host.name));
    given_twice("host", host.name, keys->names.node->place, first.names.node->place, reader->error);
    return host.name == own ? error_note(reader->error, "localhost is this machine, %s", own)
                            : false;
}

static bool read_entry(struct cluster_reader *reader, const struct yaml_node *entry)
{
    union host_keys keys;
    struct host host = {0};
    if (!read_entry_keys(reader, entry, &keys) || !read_kind(reader, &keys, &host.kind) ||
        !read_position(reader, keys.at, &host.domain))
        return false;

    struct strings names = {0};
    for (uint32_t i = 0; i < field_length(keys.names); i++) {
        const struct yaml_node *list = field_item(keys.names, i).node;
        if (!hostlist_expand(reader->arena, list->text, list->place, &names, reader->error))
            return false;
    }
    LIST_EACH (name, &names) {
        host.name = *name;
        reader->entry_of_host[reader->cluster->hosts.count] = entry;
        if (!add_host(reader, &keys, host))
            return false;
    }
    return true;
}

static bool has_other_spellings(const struct cluster *cluster)
{
    LIST_EACH (host, &cluster->hosts)
        for (const char *at = host->name; *at; at++)
            if (*at == '.' || (*at >= 'A' && *at <= 'Z'))
                return true;
    return false;
}

// Holds treat n1, N1 and n1.example.com as one host, so a file may have only one of them.
static bool check_spellings(struct cluster_reader *reader)
{
    const struct host *hosts = reader->cluster->hosts.items;
    struct map seen = {0};
    for (uint32_t host = 0; host < reader->cluster->hosts.count; host++) {
        uint32_t first = host_name_find(&seen, hosts[host].name);
        if (first != MAP_ABSENT) {
            given_twice("host", hosts[host].name, keys_of_host(reader, host).names.node->place,
                        keys_of_host(reader, first).names.node->place, reader->error);
            return error_note(reader->error, "%s is the same host", hosts[first].name);
        }
        host_name_add(&reader->scratch, &seen, hosts[host].name, host);
    }
    return true;
}

// On the machine n1, the host n1.example.com is local, unless the file also has n1.example.org.
static void find_this_host_by_domain(const struct cluster_reader *reader)
{
    struct cluster *cluster = reader->cluster;
    const char *own = reader->this_host;
    uint32_t found = NO_HOST, count = 0;
    for (uint32_t host = 0; own && host < cluster->hosts.count; host++) {
        if (host_names_match(own, cluster->hosts.items[host].name)) {
            found = host;
            count++;
        }
    }
    if (count != 1)
        return;
    cluster->local_host = found;
    map_add(reader->arena, &cluster->host_names, own, strlen(own), found);
}

// Hosts are counted before any is built, so that too many are refused at once.
static bool read_hosts(struct cluster_reader *reader, struct field hosts)
{
    struct error *error = reader->error;
    size_t count = 0, uuid_count = 0;
    if (!field_require(hosts, error))
        return error_help(error,
                          "write `hosts:`, and below it `- names: gpu[01-04]` for each kind");
    for (uint32_t i = 0; i < field_length(hosts); i++) {
        const struct yaml_node *entry = field_item(hosts, i).node;
        union host_keys keys;
        if (!yaml_expect(entry, NODE_MAPPING, "an entry of `hosts`", error))
            return error_help(error, "write it like `- names: gpu[01-04]`");
        if (!read_entry_keys(reader, entry, &keys) || !field_require(keys.names, error) ||
            !field_count_hosts(keys.names, &count, error))
            return false;
        uuid_count += field_length(field_with(keys.gpus, yaml_get(keys.gpus.node, "uuids")));
    }

    struct cluster *cluster = reader->cluster;
    reader->entry_of_host = NEW_ARRAY(&reader->scratch, const struct yaml_node *, count);
    cluster->hosts.items = NEW_ARRAY(reader->arena, struct host, count);
    cluster->hosts.capacity = count;
    map_reserve(reader->arena, &cluster->host_names, count);
    map_reserve(reader->arena, &cluster->uuids, MIN(uuid_count, YAML_MAX_NODES));
    for (uint32_t i = 0; i < field_length(hosts); i++)
        if (!read_entry(reader, field_item(hosts, i).node))
            return false;
    if (!has_other_spellings(cluster))
        return true;
    find_this_host_by_domain(reader);
    return check_spellings(reader);
}

// Checks the values too, since every host might override them.
static bool read_defaults(struct cluster_reader *reader, struct field defaults)
{
    struct kind_key unused;
    return !field_length(defaults) ||
           (yaml_expect(defaults.node, NODE_MAPPING, "`defaults`", reader->error) &&
            keys_read(defaults.node, &host_key_set, reader->defaults.all, reader->error) &&
            read_kind_key(reader, &reader->defaults, &unused));
}

static bool read_launcher(struct field field, struct cluster *cluster, struct error *error)
{
    static const char *const names[] = {"ssh", "mpirun"};
    size_t choice = COUNT_OF(names);
    if (!field_choice(field, names, COUNT_OF(names), &choice, error))
        return false;
    if (choice < COUNT_OF(names))
        cluster->launcher = choice ? CLUSTER_LAUNCHER_MPIRUN : CLUSTER_LAUNCHER_SSH;
    return true;
}

static bool check_is_cluster(const struct yaml_node *root, struct error *error)
{
    if (root->kind == NODE_NULL) {
        error_at(error, root->place, "the cluster file is empty");
        return error_help(error, "`dpengine import local` prints one for this machine");
    }
    if (yaml_get(root, "jobs") && !yaml_get(root, "hosts")) {
        error_at(error, root->place, "this is a request, not a cluster");
        return error_help(error, "name a file that has `hosts:`");
    }
    return true;
}

struct cluster *cluster_read_node(struct arena *arena, const struct yaml_node *node,
                                  const char *this_host, struct error *error)
{
    struct cluster_reader reader = {
        .arena = arena, .cluster = cluster_new(arena), .this_host = this_host, .error = error};
    reader.content.arena = &reader.scratch;
    union cluster_keys keys;
    bool valid = check_is_cluster(node, error) &&
                 keys_read(node, &cluster_key_set, keys.all, error) &&
                 field_word(keys.name, &reader.cluster->name, error) &&
                 read_launcher(keys.launcher, reader.cluster, error) &&
                 field_flag(keys.example, &reader.cluster->is_example, error) &&
                 cluster_read_network(arena, &keys, reader.cluster, error) &&
                 read_defaults(&reader, keys.defaults) && read_hosts(&reader, keys.hosts) &&
                 pods_read(arena, keys.in_use, keys.finished_placements, reader.cluster, error);
    arena_free(&reader.scratch);
    return valid ? reader.cluster : NULL;
}

struct cluster *cluster_read(struct arena *arena, const struct source *source,
                             const char *this_host, struct error *error)
{
    struct arena tree = {0};
    const struct yaml_node *root = yaml_read_apart(arena, &tree, source, error);
    struct cluster *cluster = root ? cluster_read_node(arena, root, this_host, error) : NULL;
    arena_free(&tree);
    return cluster;
}
