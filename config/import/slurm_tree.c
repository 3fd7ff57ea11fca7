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

enum progress { UNSEEN, ENTERED, MEASURED };

// A switch or a block.
struct unit {
    const struct slurm_setting *name, *nodes, *switches; // the last two may be NULL
    struct number_list children;
    uint32_t parent, height;
    enum progress progress;
    bool has_hosts;
};

struct topology {
    struct slurm_reader *reader;
    LIST(struct unit) units;
    struct map names;
    struct number_list block_sizes;
};

// Things that have two parents, with the lines of the first.
struct doubled {
    struct strings names;
    struct place first, second;
};

static void note_doubled(struct arena *arena, struct doubled *doubled, struct map *seen,
                         const char *name, struct place first, struct place second)
{
    uint32_t next = (uint32_t)doubled->names.count;
    if (map_add(arena, seen, name, strlen(name), next) != next)
        return;
    if (!next)
        *doubled = (struct doubled){.first = first, .second = second};
    LIST_ADD(arena, &doubled->names, name);
}

static void report_doubled(struct slurm_reader *reader, const struct doubled *doubled,
                           const char *what, const char *choice)
{
    struct arena *arena = reader->arena;
    if (doubled->names.count)
        import_notice(arena, reader->imported, "%s (%s and %s), so each is put under %s: %s", what,
                      import_line(arena, doubled->first), import_line(arena, doubled->second),
                      choice, import_names(arena, &doubled->names));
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

static bool add_unit(struct topology *topology, const struct slurm_statement *statement,
                     struct error *error)
{
    struct slurm_reader *reader = topology->reader;
    struct unit unit = {statement->settings, get_list(statement, SLURM_NODES),
                        get_list(statement, SLURM_SWITCHES), .parent = SLURM_NONE};
    // scontrol lists every host beneath a switch, however far down.
    if (unit.switches && slurm_get(statement, SLURM_LEVEL))
        unit.nodes = NULL;
    const char *name = unit.name->value;
    if (!name[0])
        return error_at(error, unit.name->place, "the name is missing");
    uint32_t next = (uint32_t)topology->units.count;
    uint32_t index = map_add(reader->arena, &topology->names, name, strlen(name), next);
    if (index == next) {
        LIST_ADD(reader->arena, &topology->units, unit);
        return true;
    }
    const struct unit *earlier = &topology->units.items[index];
    bool same = true;
    if (!same_members(reader, earlier->nodes, unit.nodes, &same, error) ||
        !same_members(reader, earlier->switches, unit.switches, &same, error))
        return false;
    if (same)
        return true;
    error_at(error, unit.name->place, "\"%s\" is defined twice, with different members", name);
    return error_other(error, earlier->name->place, "this is the other definition");
}

static bool add_block_sizes(struct topology *topology, const struct slurm_setting *sizes,
                            struct error *error)
{
    return !sizes ||
           number_list_parse(topology->reader->arena, sizes->value, strlen(sizes->value),
                             &topology->block_sizes) ||
           error_at(error, sizes->place, "block sizes are numbers, such as 18,36");
}

// The first statement of each kind that the files have.
struct survey {
    const struct slurm_setting *firsts[SLURM_KEY_COUNT];
    const struct slurm_file *yaml;
};

static bool is_ignored(const struct survey *survey, const struct slurm_file *file)
{
    return survey->yaml && file != survey->yaml;
}

static bool survey_files(struct slurm_reader *reader, const struct slurm_file *files, size_t count,
                         struct survey *survey, struct error *error)
{
    for (const struct slurm_file *file = files; file < files + count; file++) {
        if (file->is_topology_yaml && survey->yaml)
            return error_fail(error, STATUS_INPUT, "both %s and %s are a topology.yaml",
                              survey->yaml->source->path, file->source->path);
        survey->yaml = file->is_topology_yaml ? file : survey->yaml;
    }
    for (const struct slurm_file *file = files; file < files + count; file++) {
        bool has_units = false;
        for (size_t i = 0; i < file->statements.count; i++) {
            const struct slurm_setting *first = file->statements.items[i].settings;
            has_units |= first->key == SLURM_SWITCH_NAME || first->key == SLURM_BLOCK_NAME;
            if (!is_ignored(survey, file) && !survey->firsts[first->key])
                survey->firsts[first->key] = first;
        }
        if (has_units && is_ignored(survey, file))
            import_notice(reader->arena, reader->imported,
                          "%s takes the place of the topology in %s, as it does in Slurm",
                          survey->yaml->source->path, file->source->path);
    }
    return true;
}

static bool choose_plugin(const struct survey *survey, enum slurm_key *key, struct error *error)
{
    const struct slurm_setting *tree = survey->firsts[SLURM_SWITCH_NAME];
    const struct slurm_setting *block = survey->firsts[SLURM_BLOCK_NAME];
    const struct slurm_setting *plugin = survey->firsts[SLURM_TOPOLOGY_PLUGIN];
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

static bool gather_units(struct topology *topology, const struct slurm_file *file,
                         enum slurm_key unit_key, struct error *error)
{
    for (size_t i = 0; i < file->statements.count; i++) {
        const struct slurm_statement *statement = &file->statements.items[i];
        enum slurm_key key = statement->settings[0].key;
        if (key == unit_key && !add_unit(topology, statement, error))
            return false;
        // scontrol gives a size with each block.
        bool is_sized = key == SLURM_AGGREGATED_BLOCK ||
                        (key == SLURM_BLOCK_NAME && topology->units.count == 1);
        if ((is_sized || key == SLURM_BLOCK_SIZES) &&
            !add_block_sizes(topology, slurm_get(statement, is_sized ? SLURM_BLOCK_SIZE : key),
                             error))
            return false;
    }
    return true;
}

static bool attach_hosts(struct topology *topology, struct error *error)
{
    struct slurm_reader *reader = topology->reader;
    struct doubled doubled = {0};
    struct map seen = {0};
    for (uint32_t index = 0; index < topology->units.count; index++) {
        struct unit *unit = &topology->units.items[index];
        if (!unit->nodes)
            continue;
        if (!slurm_name_hosts(reader, unit->nodes, error))
            return false;
        LIST_EACH (named, &reader->named) {
            struct slurm_host *host = &reader->hosts.items[*named];
            if (host->leaf == SLURM_NONE)
                host->leaf = index;
            if (host->leaf == index)
                unit->has_hosts = true;
            else
                note_doubled(reader->arena, &doubled, &seen, host->name,
                             topology->units.items[host->leaf].nodes->place, unit->nodes->place);
        }
    }
    report_doubled(reader, &doubled, "some hosts are listed in several places", "the first");
    return true;
}

// Trees

static bool find_children(struct topology *topology, struct unit *unit, struct error *error)
{
    struct arena scratch = {0};
    struct strings names = {0};
    bool found =
        !unit->switches || slurm_expand(topology->reader, &scratch, unit->switches, &names, error);
    for (size_t i = 0; found && i < names.count; i++) {
        uint32_t child = map_find(&topology->names, names.items[i], strlen(names.items[i]));
        if (child == MAP_ABSENT)
            found = error_at(error, unit->switches->place, "no SwitchName defines \"%s\"",
                             names.items[i]);
        else
            LIST_ADD(topology->reader->arena, &unit->children, child);
    }
    arena_free(&scratch);
    return found;
}

static bool fail_cycle(const struct topology *topology, const struct number_list *trail,
                       uint32_t repeated, struct error *error)
{
    const struct unit *units = topology->units.items,
                      *last = &units[trail->items[trail->count - 1]];
    struct text cycle = {.arena = error->arena};
    size_t start = 0;
    while (trail->items[start] != repeated)
        start++;
    for (size_t i = start; i < trail->count && i < start + 8; i++)
        text_add_format(&cycle, "%s > ", units[trail->items[i]].name->value);
    error_at(error, last->switches->place, "the switches form a cycle: %s%s%s", cycle.bytes,
             trail->count > start + 8 ? "... > " : "", units[repeated].name->value);
    if (last != &units[repeated])
        error_other(error, units[repeated].switches->place, "the cycle starts here");
    return error_help(error, "under Switches, list only the switches beneath each one");
}

// Sets heights depth first, with a trail in place of recursion.
static bool measure_heights(struct topology *topology, struct error *error)
{
    struct arena *arena = topology->reader->arena;
    struct unit *units = topology->units.items;
    uint32_t *visited = NEW_ARRAY(arena, uint32_t, topology->units.count); // children, of each
    struct number_list trail = {0};
    for (uint32_t start = 0; start < topology->units.count; start++) {
        LIST_ADD(arena, &trail, start);
        while (trail.count) {
            uint32_t index = trail.items[trail.count - 1];
            struct unit *unit = &units[index];
            unit->progress = visited[index] < unit->children.count ? ENTERED : MEASURED;
            if (unit->progress == MEASURED) {
                trail.count--;
                continue;
            }
            uint32_t child = unit->children.items[visited[index]];
            if (units[child].progress == ENTERED)
                return fail_cycle(topology, &trail, child, error);
            if (units[child].progress == UNSEEN) {
                LIST_ADD(arena, &trail, child);
                continue;
            }
            unit->height = MAX(unit->height, units[child].height + 1);
            visited[index]++;
        }
    }
    return true;
}

// The lowest parent, then the one with most beneath it, then the first.
static void choose_parents(struct topology *topology)
{
    struct unit *units = topology->units.items;
    struct doubled doubled = {0};
    struct map seen = {0};
    for (uint32_t index = 0; index < topology->units.count; index++) {
        const struct unit *unit = &units[index];
        for (size_t i = 0; i < unit->children.count; i++) {
            struct unit *child = &units[unit->children.items[i]];
            const struct unit *rival = child->parent == SLURM_NONE ? NULL : &units[child->parent];
            if (rival && rival != unit)
                note_doubled(topology->reader->arena, &doubled, &seen, child->name->value,
                             rival->switches->place, unit->switches->place);
            if (!rival || unit->height < rival->height ||
                (unit->height == rival->height && unit->children.count > rival->children.count))
                child->parent = index;
        }
    }
    report_doubled(topology->reader, &doubled, "some switches have several above them",
                   "the one that joins it to most others");
}

// A lone root is the cluster itself, not a level.
static bool count_levels(const struct topology *topology, uint32_t *levels, struct error *error)
{
    const struct unit *units = topology->units.items, *tallest = NULL;
    bool several_roots = false;
    LIST_EACH (unit, &topology->units) {
        if (!unit->has_hosts)
            continue;
        const struct unit *root = unit;
        while (root->parent != SLURM_NONE && root->height <= MAX_LEVELS)
            root = &units[root->parent];
        several_roots |= tallest && root != tallest;
        tallest = !tallest || root->height > tallest->height ? root : tallest;
        *levels = MAX(tallest->height + several_roots, 1);
        if (*levels > MAX_LEVELS)
            return error_at(error, tallest->name->place, "a cluster may have at most %d levels",
                            MAX_LEVELS);
    }
    return true;
}

static bool build_tree(struct topology *topology, struct slurm_tree *tree, struct error *error)
{
    static const char *const level_names[] = {"leaf", "spine", "core"};
    struct arena *arena = topology->reader->arena;
    struct unit *units = topology->units.items;
    uint32_t levels = 0;
    LIST_EACH (unit, &topology->units)
        if (!find_children(topology, unit, error))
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
    for (size_t i = 0; i < topology->units.count; i++) {
        const struct unit *unit = &units[i];
        tree->paths[i] = unit->has_hosts ? NEW_ARRAY(arena, const char *, levels) : NULL;
        for (uint32_t height = 0; tree->paths[i] && height < levels; height++) {
            if (unit->parent != SLURM_NONE && units[unit->parent].height <= height)
                unit = &units[unit->parent];
            tree->paths[i][levels - 1 - height] = unit->name->value;
        }
    }
    return true;
}

// Blocks

// Each size above the smallest joins that many times as many neighbouring blocks.
static void build_blocks(struct topology *topology, struct slurm_tree *tree)
{
    struct arena *arena = topology->reader->arena;
    size_t count = topology->units.count;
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
                                        ? topology->units.items[i].name->value
                                        : text_format(arena, "g%zu", i / widths[level]);
    }
}

bool slurm_tree_build(struct slurm_reader *reader, const struct slurm_file *files, size_t count,
                      struct slurm_tree *tree, struct error *error)
{
    struct topology topology = {.reader = reader};
    struct survey survey = {0};
    enum slurm_key key;
    if (!survey_files(reader, files, count, &survey, error) || !choose_plugin(&survey, &key, error))
        return false;
    if (survey.firsts[SLURM_RING_NAME])
        import_notice(reader->arena, reader->imported, "rings, as at %s, are left out",
                      import_line(reader->arena, survey.firsts[SLURM_RING_NAME]->place));
    for (const struct slurm_file *file = files; file < files + count; file++)
        if (!is_ignored(&survey, file) && !gather_units(&topology, file, key, error))
            return false;
    if (!attach_hosts(&topology, error))
        return false;
    *tree =
        (struct slurm_tree){.paths = NEW_ARRAY(reader->arena, const char **, topology.units.count)};
    if (key == SLURM_SWITCH_NAME)
        return build_tree(&topology, tree, error);
    build_blocks(&topology, tree);
    return true;
}
