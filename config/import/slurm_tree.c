// Slurm's switches or blocks as levels.
//
// Slurm allows any graph without cycles, and a cluster is a tree of even depth. So each host and
// switch keeps one parent, and a switch stands in at the levels that its branch skips:
//
//     top - s1 - a - n1        levels: [spine, leaf]
//         |    ` b - n2        n1 {s1, a}   n2 {s1, b}   n3 {c, c}
//         ` c - n3
//
// Hosts that end up in one domain always do share that switch.
#include <string.h>

#include "base/hostlist.h"
#include "config/import/slurm_model.h"

enum visit_state { UNSEEN, ENTERED, MEASURED };

// A switch or a block.
struct slurm_switch {
    const struct slurm_setting *name, *nodes, *switches; // the last two may be NULL
    struct number_list children;
    uint32_t parent, height;
    enum visit_state visit;
    bool has_hosts;
};

struct slurm_topology {
    struct slurm_reader *reader;
    LIST(struct slurm_switch) switches;
    struct map names;
    struct number_list block_sizes;
};

// Hosts or switches that are listed under two parents, with the two places of the first of them.
struct repeated_children {
    struct strings names;
    struct place first, second;
};

static void note_repeated(struct arena *arena, struct repeated_children *repeated, struct map *seen,
                          const char *name, struct place first, struct place second)
{
    uint32_t next = (uint32_t)repeated->names.count;
    if (map_add(arena, seen, name, strlen(name), next) != next)
        return;
    if (!next)
        *repeated = (struct repeated_children){.first = first, .second = second};
    LIST_ADD(arena, &repeated->names, name);
}

static void report_repeated(struct slurm_reader *reader, const struct repeated_children *repeated,
                            const char *what, const char *choice)
{
    struct arena *arena = reader->arena;
    if (repeated->names.count)
        import_notice(arena, reader->imported, "%s (%s and %s), so each is put under %s: %s", what,
                      import_line(arena, repeated->first), import_line(arena, repeated->second),
                      choice, import_names(arena, &repeated->names));
}

// Gathering

static const struct slurm_setting *get_list(const struct slurm_statement *statement,
                                            enum slurm_key key)
{
    const struct slurm_setting *list = slurm_get(statement, key);
    return list && list->value[0] ? list : NULL;
}

static bool same_members(struct slurm_reader *reader, const struct slurm_setting *a,
                         const struct slurm_setting *b, bool *same, struct error *error)
{
    struct arena scratch = {0};
    const struct slurm_setting *lists[] = {a, b};
    const char *folded[] = {"", ""};
    bool read = true;
    for (size_t i = 0; i < 2 && read; i++) {
        struct strings names = {0};
        if (lists[i] && (read = slurm_expand(reader, &scratch, lists[i], &names, error)))
            folded[i] = hostlist_fold(&scratch, import_sorted(&scratch, &names), names.count);
    }
    *same = *same && strcmp(folded[0], folded[1]) == 0;
    arena_free(&scratch);
    return read;
}

static bool add_switch(struct slurm_topology *topology, const struct slurm_statement *statement,
                       struct error *error)
{
    struct slurm_reader *reader = topology->reader;
    struct slurm_switch entry = {statement->settings, get_list(statement, SLURM_NODES),
                                 get_list(statement, SLURM_SWITCHES), .parent = SLURM_NONE};
    // scontrol lists every host beneath a switch, however far down.
    if (entry.switches && slurm_get(statement, SLURM_LEVEL))
        entry.nodes = NULL;
    const char *name = entry.name->value;
    if (!name[0])
        return error_at(error, entry.name->place, "the name is missing");
    uint32_t next = (uint32_t)topology->switches.count;
    uint32_t index = map_add(reader->arena, &topology->names, name, strlen(name), next);
    if (index == next) {
        LIST_ADD(reader->arena, &topology->switches, entry);
        return true;
    }
    const struct slurm_switch *earlier = &topology->switches.items[index];
    bool same = true;
    if (!same_members(reader, earlier->nodes, entry.nodes, &same, error) ||
        !same_members(reader, earlier->switches, entry.switches, &same, error))
        return false;
    if (same)
        return true;
    error_at(error, entry.name->place, "\"%s\" is defined twice, with different members", name);
    return error_other(error, earlier->name->place, "this is the other definition");
}

static bool add_block_sizes(struct slurm_topology *topology, const struct slurm_setting *sizes,
                            struct error *error)
{
    return !sizes ||
           number_list_parse(topology->reader->arena, sizes->value, strlen(sizes->value),
                             &topology->block_sizes) ||
           error_at(error, sizes->place, "block sizes are numbers, such as 18,36");
}

// The first statement of each kind that the files have.
struct topology_files {
    const struct slurm_setting *firsts[SLURM_KEY_COUNT];
    const struct slurm_file *yaml;
};

static bool is_ignored(const struct topology_files *found, const struct slurm_file *file)
{
    return found->yaml && file != found->yaml;
}

static bool scan_files(struct slurm_reader *reader, const struct slurm_file *files, size_t count,
                       struct topology_files *found, struct error *error)
{
    for (const struct slurm_file *file = files; file < files + count; file++) {
        if (file->is_topology_yaml && found->yaml)
            return error_fail(error, STATUS_INPUT, "both %s and %s are a topology.yaml",
                              found->yaml->source->path, file->source->path);
        found->yaml = file->is_topology_yaml ? file : found->yaml;
    }
    for (const struct slurm_file *file = files; file < files + count; file++) {
        bool has_switches = false;
        for (size_t i = 0; i < file->statements.count; i++) {
            const struct slurm_setting *first = file->statements.items[i].settings;
            has_switches |= first->key == SLURM_SWITCH_NAME || first->key == SLURM_BLOCK_NAME;
            if (!is_ignored(found, file) && !found->firsts[first->key])
                found->firsts[first->key] = first;
        }
        if (has_switches && is_ignored(found, file))
            import_notice(reader->arena, reader->imported,
                          "%s takes the place of the topology in %s, as it does in Slurm",
                          found->yaml->source->path, file->source->path);
    }
    return true;
}

static bool choose_plugin(const struct topology_files *found, enum slurm_key *key,
                          struct error *error)
{
    const struct slurm_setting *tree = found->firsts[SLURM_SWITCH_NAME];
    const struct slurm_setting *block = found->firsts[SLURM_BLOCK_NAME];
    const struct slurm_setting *plugin = found->firsts[SLURM_TOPOLOGY_PLUGIN];
    if (tree && block && !plugin) {
        error_at(error, block->place, "there are both blocks and switches");
        error_other(error, tree->place, "this is the first switch");
        return error_help(error,
                          "import one kind, or add slurm.conf, whose TopologyPlugin decides");
    }
    *key = block && (!tree || strcasestr(plugin->value, "block")) ? SLURM_BLOCK_NAME
                                                                  : SLURM_SWITCH_NAME;
    return true;
}

static bool gather_switches(struct slurm_topology *topology, const struct slurm_file *file,
                            enum slurm_key switch_key, struct error *error)
{
    for (size_t i = 0; i < file->statements.count; i++) {
        const struct slurm_statement *statement = &file->statements.items[i];
        enum slurm_key key = statement->settings[0].key;
        if (key == switch_key && !add_switch(topology, statement, error))
            return false;
        // scontrol gives a size with each block.
        bool is_sized = key == SLURM_AGGREGATED_BLOCK ||
                        (key == SLURM_BLOCK_NAME && topology->switches.count == 1);
        if ((is_sized || key == SLURM_BLOCK_SIZES) &&
            !add_block_sizes(topology, slurm_get(statement, is_sized ? SLURM_BLOCK_SIZE : key),
                             error))
            return false;
    }
    return true;
}

static bool attach_hosts(struct slurm_topology *topology, struct error *error)
{
    struct slurm_reader *reader = topology->reader;
    struct repeated_children repeated = {0};
    struct map seen = {0};
    for (uint32_t index = 0; index < topology->switches.count; index++) {
        struct slurm_switch *entry = &topology->switches.items[index];
        if (!entry->nodes)
            continue;
        if (!slurm_name_hosts(reader, entry->nodes, error))
            return false;
        LIST_EACH (named, &reader->named) {
            struct slurm_host *host = &reader->hosts.items[*named];
            if (host->leaf == SLURM_NONE)
                host->leaf = index;
            if (host->leaf == index)
                entry->has_hosts = true;
            else
                note_repeated(reader->arena, &repeated, &seen, host->name,
                              topology->switches.items[host->leaf].nodes->place,
                              entry->nodes->place);
        }
    }
    report_repeated(reader, &repeated, "some hosts are listed in several places", "the first");
    return true;
}

// Trees

static bool find_children(struct slurm_topology *topology, struct slurm_switch *entry,
                          struct error *error)
{
    struct arena scratch = {0};
    struct strings names = {0};
    bool found = !entry->switches ||
                 slurm_expand(topology->reader, &scratch, entry->switches, &names, error);
    for (size_t i = 0; found && i < names.count; i++) {
        uint32_t child = map_find(&topology->names, names.items[i], strlen(names.items[i]));
        if (child == MAP_ABSENT)
            found = error_at(error, entry->switches->place, "no SwitchName defines \"%s\"",
                             names.items[i]);
        else
            LIST_ADD(topology->reader->arena, &entry->children, child);
    }
    arena_free(&scratch);
    return found;
}

static bool fail_cycle(const struct slurm_topology *topology, const struct number_list *stack,
                       uint32_t repeated, struct error *error)
{
    const struct slurm_switch *switches = topology->switches.items,
                              *last = &switches[stack->items[stack->count - 1]];
    struct text cycle = {.arena = error->arena};
    size_t start = 0;
    while (stack->items[start] != repeated)
        start++;
    for (size_t i = start; i < stack->count && i < start + 8; i++)
        text_add_format(&cycle, "%s > ", switches[stack->items[i]].name->value);
    error_at(error, last->switches->place, "the switches form a cycle: %s%s%s", cycle.bytes,
             stack->count > start + 8 ? "... > " : "", switches[repeated].name->value);
    if (last != &switches[repeated])
        error_other(error, switches[repeated].switches->place, "the cycle starts here");
    return error_help(error, "under Switches, list only the switches beneath each one");
}

// Sets heights depth first, with a stack in place of recursion.
static bool measure_heights(struct slurm_topology *topology, struct error *error)
{
    struct arena *arena = topology->reader->arena;
    struct slurm_switch *switches = topology->switches.items;
    uint32_t *visited = NEW_ARRAY(arena, uint32_t, topology->switches.count); // children, of each
    struct number_list stack = {0};
    for (uint32_t start = 0; start < topology->switches.count; start++) {
        LIST_ADD(arena, &stack, start);
        while (stack.count) {
            uint32_t index = stack.items[stack.count - 1];
            struct slurm_switch *entry = &switches[index];
            entry->visit = visited[index] < entry->children.count ? ENTERED : MEASURED;
            if (entry->visit == MEASURED) {
                stack.count--;
                continue;
            }
            uint32_t child = entry->children.items[visited[index]];
            if (switches[child].visit == ENTERED)
                return fail_cycle(topology, &stack, child, error);
            if (switches[child].visit == UNSEEN) {
                LIST_ADD(arena, &stack, child);
                continue;
            }
            entry->height = MAX(entry->height, switches[child].height + 1);
            visited[index]++;
        }
    }
    return true;
}

// Of several parents, a switch keeps the lowest, then the one with most children, then the first.
static void choose_parents(struct slurm_topology *topology)
{
    struct slurm_switch *switches = topology->switches.items;
    struct repeated_children repeated = {0};
    struct map seen = {0};
    for (uint32_t index = 0; index < topology->switches.count; index++) {
        const struct slurm_switch *entry = &switches[index];
        for (size_t i = 0; i < entry->children.count; i++) {
            struct slurm_switch *child = &switches[entry->children.items[i]];
            const struct slurm_switch *current =
                child->parent == SLURM_NONE ? NULL : &switches[child->parent];
            if (current && current != entry)
                note_repeated(topology->reader->arena, &repeated, &seen, child->name->value,
                              current->switches->place, entry->switches->place);
            if (!current || entry->height < current->height ||
                (entry->height == current->height &&
                 entry->children.count > current->children.count))
                child->parent = index;
        }
    }
    report_repeated(topology->reader, &repeated, "some switches have several above them",
                    "the one that joins it to most others");
}

// A lone root is the cluster itself, not a level.
static bool count_levels(const struct slurm_topology *topology, uint32_t *levels,
                         struct error *error)
{
    const struct slurm_switch *switches = topology->switches.items, *tallest = NULL;
    bool several_roots = false;
    LIST_EACH (entry, &topology->switches) {
        if (!entry->has_hosts)
            continue;
        const struct slurm_switch *root = entry;
        while (root->parent != SLURM_NONE && root->height <= MAX_LEVELS)
            root = &switches[root->parent];
        several_roots |= tallest && root != tallest;
        tallest = !tallest || root->height > tallest->height ? root : tallest;
        *levels = MAX(tallest->height + several_roots, 1);
        if (*levels > MAX_LEVELS)
            return error_at(error, tallest->name->place, "a cluster may have at most %d levels",
                            MAX_LEVELS);
    }
    return true;
}

static bool build_tree(struct slurm_topology *topology, struct slurm_tree *tree,
                       struct error *error)
{
    static const char *const level_names[] = {"leaf", "spine", "core"};
    struct arena *arena = topology->reader->arena;
    struct slurm_switch *switches = topology->switches.items;
    uint32_t levels = 0;
    LIST_EACH (entry, &topology->switches)
        if (!find_children(topology, entry, error))
            return false;
    if (!measure_heights(topology, error))
        return false;
    choose_parents(topology);
    if (!count_levels(topology, &levels, error))
        return false;
    for (uint32_t height = levels; height-- > 0;)
        LIST_ADD(arena, &tree->levels,
                 height < COUNT_OF(level_names) ? level_names[height]
                                                : text_format(arena, "level%u", height + 1));
    for (size_t i = 0; i < topology->switches.count; i++) {
        const struct slurm_switch *entry = &switches[i];
        tree->paths[i] = entry->has_hosts ? NEW_ARRAY(arena, const char *, levels) : NULL;
        for (uint32_t height = 0; tree->paths[i] && height < levels; height++) {
            if (entry->parent != SLURM_NONE && switches[entry->parent].height <= height)
                entry = &switches[entry->parent];
            tree->paths[i][levels - 1 - height] = entry->name->value;
        }
    }
    return true;
}

// Blocks

// With sizes 18,36,72, each block has 18 hosts, and the levels above join 2 and 4 blocks in order.
static void build_blocks(struct slurm_topology *topology, struct slurm_tree *tree)
{
    struct arena *arena = topology->reader->arena;
    size_t count = topology->switches.count;
    uint32_t base = UINT32_MAX, widths[MAX_LEVELS], wanted = 1, levels = 0;
    LIST_EACH (size, &topology->block_sizes)
        base = MIN(base, MAX(*size, 1));
    LIST_EACH (size, &topology->block_sizes)
        if (*size % base == 0 && __builtin_popcount(*size / base) == 1 && *size / base < count)
            wanted |= *size / base;
    for (uint32_t width = 1 << (MAX_LEVELS - 1); width; width /= 2) {
        if (!(wanted & width))
            continue;
        widths[levels++] = width;
        LIST_ADD(arena, &tree->levels,
                 width == 1 ? "block" : text_format(arena, "block%u", width * base));
    }
    for (size_t i = 0; i < count; i++) {
        tree->paths[i] = NEW_ARRAY(arena, const char *, levels);
        for (uint32_t level = 0; level < levels; level++)
            tree->paths[i][level] = widths[level] == 1
                                        ? topology->switches.items[i].name->value
                                        : text_format(arena, "g%zu", i / widths[level]);
    }
}

bool slurm_tree_build(struct slurm_reader *reader, const struct slurm_file *files, size_t count,
                      struct slurm_tree *tree, struct error *error)
{
    struct slurm_topology topology = {.reader = reader};
    struct topology_files found = {0};
    enum slurm_key key;
    if (!scan_files(reader, files, count, &found, error) || !choose_plugin(&found, &key, error))
        return false;
    if (found.firsts[SLURM_RING_NAME])
        import_notice(reader->arena, reader->imported, "rings, as at %s, are left out",
                      import_line(reader->arena, found.firsts[SLURM_RING_NAME]->place));
    for (const struct slurm_file *file = files; file < files + count; file++)
        if (!is_ignored(&found, file) && !gather_switches(&topology, file, key, error))
            return false;
    if (!attach_hosts(&topology, error))
        return false;
    *tree = (struct slurm_tree){
        .paths = NEW_ARRAY(reader->arena, const char **, topology.switches.count)};
    if (key == SLURM_SWITCH_NAME)
        return build_tree(&topology, tree, error);
    build_blocks(&topology, tree);
    return true;
}
