// The hosts and GPUs that several placements have in common: the suspects behind failed runs.
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "report/rows.h"
#include "store/history.h"
#include "workflow/audit/selection.h"

// A count of placements, in which each counts once however many of its ranks come by.
struct tally {
    uint32_t count;
    int64_t last;
};

enum question { USED, FAILED_FIRST, RAN_WELL, QUESTIONS };

struct suspect {
    struct device_ref device; // with NO_GPU, the host
    struct tally tallies[QUESTIONS];
    size_t order;
};

struct suspects {
    struct arena *arena;
    LIST(struct suspect) all;
    struct map uuids, places;
};

struct place_key {
    int32_t physical;
    char host[MAX_HOST_NAME];
};

static size_t make_key(struct place_key *key, struct device_ref device)
{
    size_t length = strnlen(device.host, sizeof key->host);
    key->physical = device.physical;
    memcpy(key->host, device.host, length);
    return offsetof(struct place_key, host) + length;
}

static struct suspect *find_suspect(const struct suspects *suspects, struct device_ref device)
{
    struct place_key key;
    uint32_t index =
        device.uuid ? map_find(&suspects->uuids, device.uuid, strlen(device.uuid)) : MAP_ABSENT;
    if (index == MAP_ABSENT)
        index = map_find(&suspects->places, &key, make_key(&key, device));
    struct suspect *found = index == MAP_ABSENT ? NULL : &suspects->all.items[index];
    return found && device_ref_same(found->device, device) ? found : NULL;
}

static void add_suspect(struct suspects *suspects, struct device_ref device)
{
    if (find_suspect(suspects, device))
        return;
    struct arena *arena = suspects->arena;
    uint32_t index = (uint32_t)suspects->all.count;
    struct place_key key;
    size_t length = make_key(&key, device);
    map_add(arena, &suspects->places, arena_copy(arena, &key, length, 1), length, index);
    if (device.uuid)
        map_add(arena, &suspects->uuids, device.uuid, strlen(device.uuid), index);
    LIST_ADD(arena, &suspects->all, (struct suspect){device, .order = index});
}

static struct device_ref host_of(struct device_ref device)
{
    return (struct device_ref){device.host, NULL, NO_GPU};
}

static void count_device(struct suspects *suspects, struct device_ref device,
                         enum question question, int64_t id)
{
    struct suspect *found[] = {find_suspect(suspects, device),
                               find_suspect(suspects, host_of(device))};
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        struct tally *tally = found[i] ? &found[i]->tallies[question] : NULL;
        if (tally && tally->last != id)
            *tally = (struct tally){tally->count + 1, id};
    }
}

// The first placement's devices are the suspects.
static bool count_placement(struct suspects *suspects, struct store *store, int64_t id,
                            enum question question, struct error *error)
{
    bool is_first = question == USED && !suspects->all.count;
    struct arena scratch = {0};
    struct roster roster = {0};
    bool read =
        store_read_roster_into(store, is_first ? suspects->arena : &scratch, id, &roster, error);
    for (size_t j = 0; read && j < roster.count; j++) {
        const struct roster_job *job = &roster.items[j];
        for (size_t i = 0; i < (size_t)job->replicas * job->ranks; i++) {
            if (is_first) {
                add_suspect(suspects, host_of(job->devices[i]));
                add_suspect(suspects, job->devices[i]);
            }
            count_device(suspects, job->devices[i], question, id);
        }
    }
    arena_free(&scratch);
    return read;
}

// Counts the different placements among `refs` into `*count`.
static bool count_refs(struct suspects *suspects, struct store *store, const struct strings *refs,
                       uint32_t *count, struct error *error)
{
    struct map seen = {0};
    LIST_EACH (ref, refs) {
        struct entry *entry = NEW(suspects->arena, struct entry);
        struct device_refs failed;
        if (!store_find(store, *ref, entry, error))
            return false;
        if (map_add(suspects->arena, &seen, &entry->id, sizeof entry->id, *count) != *count)
            continue;
        ++*count;
        if (!count_placement(suspects, store, entry->id, USED, error) ||
            !store_read_failed_devices(store, entry->id, &failed, error))
            return false;
        LIST_EACH (device, &failed)
            count_device(suspects, *device, FAILED_FIRST, entry->id);
    }
    return true;
}

static bool count_good_runs(struct suspects *suspects, struct store *store, struct filter filter,
                            struct error *error)
{
    struct entries entries;
    filter.only_good_runs = true;
    if (!store_list_placements(store, &filter, &entries, error))
        return false;
    LIST_EACH (entry, &entries)
        if (!count_placement(suspects, store, entry->id, RAN_WELL, error))
            return false;
    return true;
}

// At a tie, a GPU is the sharper answer.
static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;
    if (a->tallies[FAILED_FIRST].count != b->tallies[FAILED_FIRST].count)
        return a->tallies[FAILED_FIRST].count > b->tallies[FAILED_FIRST].count ? -1 : 1;
    if (a->tallies[RAN_WELL].count != b->tallies[RAN_WELL].count)
        return a->tallies[RAN_WELL].count < b->tallies[RAN_WELL].count ? -1 : 1;
    if ((a->device.physical == NO_GPU) != (b->device.physical == NO_GPU))
        return a->device.physical == NO_GPU ? 1 : -1;
    return a->order < b->order ? -1 : 1;
}

static void print_suspects(struct suspects *suspects, uint32_t placements, enum form form)
{
    static const struct column columns[] = {
        {.name = "kind"},
        {.name = "host"},
        {.name = "physical", .heading = "GPU"},
        {.name = "uuid"},
        {.name = "failed_first"},
        {.name = "good_runs"},
        {0},
    };
    if (suspects->all.count)
        qsort(suspects->all.items, suspects->all.count, sizeof(struct suspect), compare_suspects);
    struct terminal terminal = terminal_open(stdout);
    struct sheet sheet = {columns, .empty = "They have no host or GPU in common."};
    struct rows *rows = rows_begin(suspects->arena, &terminal, form, &sheet);
    LIST_EACH (suspect, &suspects->all) {
        if (suspect->tallies[USED].count < placements)
            continue;
        uint32_t failures = suspect->tallies[FAILED_FIRST].count;
        const struct cell cells[] = {
            cell_text(suspect->device.physical == NO_GPU ? "host" : "gpu"),
            cell_text(suspect->device.host),
            cell_integer_unless(suspect->device.physical, NO_GPU),
            cell_text(suspect->device.uuid),
            cell_styled(cell_integer(failures), failures ? STYLE_BAD : STYLE_PLAIN),
            cell_integer(suspect->tallies[RAN_WELL].count),
        };
        rows_add(rows, cells);
    }
    rows_end(rows);
}

bool audit_common(const struct context *context, const struct strings *refs,
                  const struct history_options *options, struct error *error)
{
    struct store *store = context_store(context);
    struct suspects suspects = {.arena = context->arena};
    struct filter filter;
    uint32_t placements = 0;
    bool read = selection_begin(context, options, store, &filter, error) &&
                count_refs(&suspects, store, refs, &placements, error) &&
                count_good_runs(&suspects, store, filter, error);
    store_close(store);
    if (read)
        print_suspects(&suspects, placements, options->form);
    return read;
}
