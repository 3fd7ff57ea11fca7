#include "engine/solver/one_host.h"

#include "base/random.h"
#include "base/sort.h"
#include "engine/solver/leftover.h"
#include "engine/solver/seating.h"

enum { MOST_TRIED = 48 };

// Equal for hosts that are alike and equally taken, wherever they are.
static uint64_t condition_of(const struct state *state, uint32_t host)
{
    const struct host_use *use = &state->usage->hosts[host];
    uint64_t hash = state->cluster->hosts.items[host].kind;
    if (use->taken.cpus || use->taken.memory)
        hash = mix_bits(mix_bits(hash + 1) ^ use->taken.cpus) ^ use->taken.memory;
    for (uint32_t i = 0; use->gpus && i < cluster_kind(state->cluster, host)->gpus->count; i++)
        if (use->gpus[i].share || use->gpus[i].block)
            hash = mix_bits(hash + (((uint64_t)i + 1) << 48) +
                            ((uint64_t)use->gpus[i].block << 40) + use->gpus[i].share) ^
                   use->gpus[i].memory;
    return hash;
}

static bool is_in_fuller_domain(const struct state *state, uint32_t a, uint32_t b)
{
    const struct cluster *cluster = state->cluster;
    for (uint32_t p = cluster->hosts.items[a].domain, q = cluster->hosts.items[b].domain; p != q;
         p = cluster->domains.items[p].parent, q = cluster->domains.items[q].parent)
        if (state->open_in_domain[p] != state->open_in_domain[q])
            return state->open_in_domain[p] < state->open_in_domain[q];
    return a < b;
}

// One host for each condition, those with the most NVLink and then the least room first.
static struct vacancies shortlist(struct arena *arena, const struct state *state,
                                  const struct replica_task *task, const struct vacancies *all)
{
    struct vacancies distinct = {0}, sorted = {0};
    struct map conditions = {0};
    uint64_t last = 0;
    uint32_t index = MAP_ABSENT;
    LIST_EACH (vacancy, all) {
        if (vacancy->capacity.ranks < task->crew->ranks)
            continue;
        uint64_t condition =
            condition_of(state, vacancy->host) + (vacancy->host == task->home ? UINT32_MAX : 0);
        index = condition == last && index != MAP_ABSENT
                    ? index
                    : map_find(&conditions, &condition, sizeof condition);
        last = condition;
        if (index >= distinct.count) {
            index = map_add(arena, &conditions, COPY_ARRAY(arena, &condition, 1), sizeof condition,
                            (uint32_t)distinct.count);
            LIST_ADD(arena, &distinct, *vacancy);
        } else if (is_in_fuller_domain(state, vacancy->host, distinct.items[index].host)) {
            distinct.items[index] = *vacancy;
        }
    }
    uint64_t *keys = NEW_ARRAY(arena, uint64_t, distinct.count);
    for (uint32_t i = 0; i < distinct.count; i++) {
        uint64_t unlinked =
            task->crew->ranks - MIN(distinct.items[i].capacity.linked, task->crew->ranks);
        keys[i] = sort_key(distinct.items[i].host == task->home
                               ? 0
                               : 1 + unlinked * (MAX_GPUS + 1) +
                                     state->open_in_host[distinct.items[i].host],
                           i);
    }
    sort_keys(keys, distinct.count);
    for (size_t i = 0; i < distinct.count; i++)
        LIST_ADD(arena, &sorted, distinct.items[sort_key_index(keys[i])]);
    return sorted;
}

bool one_host_place(struct state *state, const struct replica_task *task,
                    const struct vacancies *vacancies)
{
    struct arena scratch = {0};
    struct crew *crew = task->crew;
    struct vacancies hosts = shortlist(&scratch, state, task, vacancies);
    struct seat *seats = NEW_ARRAY(&scratch, struct seat, hosts.count ? crew->ranks : 0);
    for (uint32_t rank = 0; hosts.count && rank < crew->ranks; rank++)
        seats[rank] = (struct seat){crew, task->replica, rank};

    const struct device *best = NULL;
    uint64_t least = UINT64_MAX;
    struct leftover best_leftover = {0};
    bool placed = false;
    for (size_t i = 0, tried = 0; i < hosts.count && tried < MOST_TRIED && !placed; i++) {
        uint32_t host = hosts.items[i].host;
        if (!seating_place(state, seats, crew->ranks, host, task->thorough))
            continue;
        placed = !task->thorough || host == task->home || hosts.count == 1;
        if (placed)
            break;
        tried++;
        uint64_t cost = state_replica_cost(state, crew, task->replica);
        struct leftover leftover =
            cost <= least ? leftover_measure(state, seats, crew->ranks) : best_leftover;
        int comparison =
            cost != least ? (cost < least ? -1 : 1) : leftover_compare(&leftover, &best_leftover);
        if (comparison < 0 || (comparison == 0 && best && host < best->host)) {
            best = COPY_ARRAY(&scratch, state_device(state, seats[0]), crew->ranks);
            least = cost;
            best_leftover = leftover;
        }
        state_unplace_replica(state, crew, task->replica);
    }
    placed = placed || (best && state_place_replica(state, crew, task->replica, best));
    arena_free(&scratch);
    return placed;
}
