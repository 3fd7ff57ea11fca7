#include "engine/solver/leftover.h"

#include "base/sort.h"
#include "engine/packing/packer.h"

static size_t keep_distinct(uint64_t *values, size_t count)
{
    sort_keys(values, count);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || values[i] != values[kept - 1])
            values[kept++] = values[i];
    return kept;
}

static int64_t worth(struct packer *room, const uint64_t *hosts, size_t count)
{
    int64_t sum = 0;
    for (size_t i = 0; i < count && room; i++)
        sum += packer_host_worth(room, (uint32_t)hosts[i]);
    return sum;
}

struct leftover leftover_measure(struct state *state, const struct seat *seats, uint32_t count)
{
    struct arena scratch = {0};
    struct device *devices = NEW_ARRAY(&scratch, struct device, count);
    uint64_t *used = NEW_ARRAY(&scratch, uint64_t, count);
    for (uint32_t i = 0; i < count; i++) {
        devices[i] = *state_device(state, seats[i]);
        used[i] = devices[i].host;
    }
    size_t distinct = keep_distinct(used, count);

    struct leftover leftover = {.loss = -worth(state->room, used, distinct)};
    for (uint32_t i = 0; i < count; i++)
        state_unplace(state, seats[i]);
    leftover.loss += worth(state->room, used, distinct);
    for (uint32_t i = 0; i < count; i++)
        state_place(state, seats[i], devices[i]);

    const struct cluster *cluster = state->cluster;
    for (size_t climbed = 0; climbed <= cluster->levels.count; climbed++) {
        for (size_t i = 0; i < distinct; i++) {
            leftover.open[climbed] +=
                (climbed ? state->open_in_domain : state->open_in_host)[used[i]];
            used[i] = climbed ? cluster->domains.items[used[i]].parent
                              : cluster->hosts.items[used[i]].domain;
        }
        distinct = keep_distinct(used, distinct);
    }
    arena_free(&scratch);
    return leftover;
}

int leftover_compare(const struct leftover *a, const struct leftover *b)
{
    if (a->loss != b->loss)
        return a->loss < b->loss ? -1 : 1;
    for (size_t i = 0; i < COUNT_OF(a->open); i++)
        if (a->open[i] != b->open[i])
            return a->open[i] < b->open[i] ? -1 : 1;
    return 0;
}
