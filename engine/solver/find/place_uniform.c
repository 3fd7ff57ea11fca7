#include "engine/solver/find/place_uniform.h"

#include "base/random.h"
#include "engine/solver/find/candidates.h"
#include "engine/solver/find/pick_gpus.h"
#include "engine/solver/find/tiling/anneal.h"
#include "engine/solver/find/tiling/cut.h"
#include "engine/solver/find/tiling/mapping.h"
#include "engine/solver/model/list_sort.h"

enum { MOST_HOSTS_COMPARED = 48, MOST_TIGHTENED = 4, MOST_ANNEALED = 3, FEW_RANKS = 1024 };
// The tilings tried for each view of the hosts: fewer for a larger replica or cluster.
enum { RANKS_TO_TRY = 400000, MOST_TRIES = 12, FEWEST_TRIES = 3 };

// The pieces made for a job group, which serve all its replicas.
struct cached_pieces {
    enum nvlink_mode nvlink;
    uint32_t size;
    const struct pieces *pieces;
    struct cached_pieces *next;
};

struct tiling {
    struct arena arena;
    struct mapping mapping; // has no subtree if there is no tiling
    struct score score;
};

struct uniform_placer {
    struct state *state;
    struct rank_ref replica;
    uint32_t home;
    bool thorough;
    struct arena arena;
    struct candidates candidates;
    struct tiling latest;              // that of the candidate in the state
    struct tiling best[MOST_ANNEALED]; // of the earlier ones, in order
    uint32_t tries_left;

    // These depend on the meaning of `nvlink` that is being tried.
    enum nvlink_mode nvlink;
    const struct blocks *blocks;
    uint32_t per_host;
    struct host_capacities hosts; // those that can take any rank
};

// Equal for hosts that are alike and equally taken, wherever they are.
static uint64_t hash_of_host(const struct state *state, uint32_t host)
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

// The hosts that can hold the whole replica, with only one of any that are alike. The home
// comes first, then those with the most NVLink, then the fullest.
static struct host_capacities shortlist(struct uniform_placer *placer)
{
    const struct state *state = placer->state;
    struct arena *arena = &placer->arena;
    uint32_t ranks = placer->replica.group->ranks, index = MAP_ABSENT;
    struct host_capacities distinct = {0};
    struct map hashes = {0};
    uint64_t last = 0;
    LIST_EACH (own, &placer->hosts) {
        if (own->ranks < ranks)
            continue;
        uint64_t hash =
            hash_of_host(state, own->host) + (own->host == placer->home ? UINT32_MAX : 0);
        if (hash != last || index == MAP_ABSENT)
            index = map_find(&hashes, &hash, sizeof hash);
        last = hash;
        if (index >= distinct.count) {
            index = map_add(arena, &hashes, COPY_ARRAY(arena, &hash, 1), sizeof hash,
                            (uint32_t)distinct.count);
            LIST_ADD(arena, &distinct, *own);
        } else if (is_in_fuller_domain(state, own->host, distinct.items[index].host)) {
            distinct.items[index] = *own;
        }
    }
    LIST_SORT(arena, &distinct, own,
              own->host == placer->home
                  ? 0
                  : 1 + (uint64_t)(ranks - MIN(own->linked, ranks)) * (MAX_GPUS + 1) +
                        state->open_in_host[own->host]);
    return distinct;
}

// Takes the host with the best score, and then the least packing loss.
static bool place_on_one_host(struct uniform_placer *placer)
{
    struct state *state = placer->state;
    struct host_capacities hosts = shortlist(placer);
    struct rank_refs refs = {0};
    for (uint32_t rank = 0; hosts.count && rank < placer->replica.group->ranks; rank++)
        LIST_ADD(&placer->arena, &refs, rank_in(placer->replica, rank));

    const struct device *best = NULL;
    struct score best_score = SCORE_WORST;
    struct packing_loss least_loss = {0};
    for (size_t i = 0, compared = 0; i < hosts.count && compared < MOST_HOSTS_COMPARED; i++) {
        uint32_t host = hosts.items[i].host;
        if (!pick_gpus(state, refs, host, placer->thorough))
            continue;
        if (!placer->thorough || host == placer->home || hosts.count == 1)
            return true;
        compared++;
        struct score score = state_add_score(state, placer->replica, (struct score){0});
        int order = score_compare(score, best_score);
        struct packing_loss loss = order <= 0 ? state_packing_loss(state, refs) : least_loss;
        order = order ? order : packing_loss_compare(&loss, &least_loss);
        if (order < 0 || (order == 0 && best && host < best->host)) {
            best = state_copy_devices(&placer->arena, state, refs);
            best_score = score;
            least_loss = loss;
        }
        state_unplace_all(state, refs);
    }
    return best && state_place_all(state, refs, best);
}

static const struct pieces *pieces_of_size(struct uniform_placer *placer, uint32_t size)
{
    struct job_group *group = placer->replica.group;
    struct cached_pieces *cut = group->cuts;
    while (cut && (cut->size != size || cut->nvlink != placer->nvlink))
        cut = cut->next;
    if (cut)
        return cut->pieces;
    uint32_t levels = (uint32_t)placer->state->cluster->levels.count;
    struct cached_pieces made = {
        placer->nvlink, size,
        cut_into_pieces(group->arena, &group->traffic, placer->blocks, levels, size), group->cuts};
    group->cuts = COPY_ARRAY(group->arena, &made, 1);
    return made.pieces;
}

// A fuller host in the same rack that would do as well, so that a few last ranks do not break an
// empty one. `loads` has the number of ranks meant for each host of the subtree.
static uint32_t tighter_host(const struct uniform_placer *placer, const struct subtree *subtree,
                             const uint32_t *loads, uint32_t node)
{
    const struct state *state = placer->state;
    const struct subtree_node *hosts = subtree->at[subtree->host_depth].items,
                              *rack =
                                  &subtree->at[subtree->host_depth - 1].items[hosts[node].parent];
    uint32_t best = hosts[node].id;
    LIST_EACH (other, &placer->hosts) {
        uint32_t open = state->open_in_host[other->host];
        bool better = other->linked >= loads[node] && open >= loads[node] &&
                      open < state->open_in_host[best] &&
                      state->cluster->hosts.items[other->host].domain == rack->id &&
                      cluster_kind(state->cluster, other->host)->gpus->nvlink_all &&
                      cluster_kind(state->cluster, best)->gpus->nvlink_all;
        for (uint32_t i = rack->first_child; better && i < rack->first_child + rack->child_count;
             i++)
            better = hosts[i].id != other->host || !loads[i];
        best = better ? other->host : best;
    }
    return best;
}

// Gives the ranks devices on the hosts that their pieces were mapped to.
static bool place_tiling(struct uniform_placer *placer, struct tiling *tiling)
{
    struct arena *arena = &tiling->arena;
    const struct subtree *subtree = tiling->mapping.subtree;
    const struct pieces *pieces = subtree->pieces;
    const uint32_t *host_of = tiling->mapping.host_of;
    uint32_t *order = NEW_ARRAY(arena, uint32_t, pieces->count),
             *loads = NEW_ARRAY(arena, uint32_t, subtree->at[subtree->host_depth].count);
    for (uint32_t piece = 0; piece < pieces->count; piece++) {
        order[piece] = piece;
        loads[host_of[piece]] += pieces->first_rank[piece + 1] - pieces->first_rank[piece];
    }
    sort_items(order, pieces->count, host_of);
    struct rank_refs refs = {0};
    for (uint32_t next = 0, tightened = 0; next < pieces->count; refs.count = 0) {
        uint32_t node = host_of[order[next]],
                 host = subtree->at[subtree->host_depth].items[node].id;
        for (; next < pieces->count && host_of[order[next]] == node; next++)
            for (uint32_t i = pieces->first_rank[order[next]];
                 i < pieces->first_rank[order[next] + 1]; i++)
                LIST_ADD(arena, &refs, rank_in(placer->replica, pieces->ranks[i]));
        if (refs.count > pieces->size)
            LIST_SORT(arena, &refs, ref, ref->rank);
        uint32_t tighter = refs.count < pieces->size && tightened++ < MOST_TIGHTENED
                               ? tighter_host(placer, subtree, loads, node)
                               : host;
        if ((tighter == host || !pick_gpus(placer->state, refs, tighter, false)) &&
            !pick_gpus(placer->state, refs, host, false)) {
            state_unplace_replica(placer->state, placer->replica);
            return false;
        }
    }
    return true;
}

// Takes the latest candidate out of the state. Its tiling is kept if it is among the best.
static void set_aside(struct uniform_placer *placer)
{
    struct tiling tiling = placer->latest;
    tiling.score = candidates_set_aside(&placer->candidates);
    placer->latest = (struct tiling){0};
    for (struct tiling *kept = placer->best;
         kept < placer->best + MOST_ANNEALED && tiling.mapping.subtree; kept++) {
        if (kept->mapping.subtree && score_compare(kept->score, tiling.score) <= 0)
            continue;
        struct tiling displaced = *kept;
        *kept = tiling;
        tiling = displaced;
    }
    arena_free(&tiling.arena);
}

// Tiles the replica in these pieces. `which` describes the hosts in the trace.
static bool try_tiling(struct uniform_placer *placer, const struct pieces *pieces,
                       struct host_capacities hosts, const char *which)
{
    struct state *state = placer->state;
    if (!placer->tries_left)
        return false;
    set_aside(placer);
    struct tiling tiling = {0};
    struct subtree *subtree = subtree_new(&tiling.arena, state, pieces, hosts, placer->home);
    if (subtree)
        tiling.mapping = mapping_find(&tiling.arena, subtree, placer->thorough);
    if (!subtree || !place_tiling(placer, &tiling)) {
        arena_free(&tiling.arena);
        return false;
    }
    placer->tries_left--;
    placer->latest = tiling;
    placer->candidates.latest = "tiling";
    if (state->trace)
        placer->candidates.latest =
            text_format(&placer->arena, "tiling in pieces of %u%s", pieces->size, which);
    return true;
}

// Tiling fills the nearest hosts however small they are, which can split a replica over many. So
// this tries just enough of the largest hosts, from the racks with the most open GPUs.
static bool try_largest_hosts(struct uniform_placer *placer, const struct pieces *pieces,
                              struct host_capacities hosts)
{
    const struct state *state = placer->state;
    uint32_t size = pieces->size, needed = pieces->count;
    struct arena scratch = {0};
    hosts.items = COPY_ARRAY(&scratch, hosts.items, hosts.count);
    LIST_SORT(
        &scratch, &hosts, own,
        (uint64_t)(needed - MIN(own->ranks / size, needed)) << 16 |
            (UINT16_MAX - MIN(state->open_in_domain[state->cluster->hosts.items[own->host].domain],
                              UINT16_MAX)));
    while (hosts.items[hosts.count - 1].ranks < size)
        hosts.count--;
    size_t count = 0;
    for (uint64_t slots = 0;
         count < hosts.count && (slots < needed || hosts.items[count].ranks / size >=
                                                       MIN(hosts.items[0].ranks / size, needed));
         count++)
        slots += hosts.items[count].ranks / size;

    // A `within` rule may leave some of their slots unusable, and then more hosts are needed.
    bool enough = false, fitted = false;
    for (; count < hosts.count && !enough; count += count / 8 + 1) {
        struct host_capacities largest = {hosts.items, count, count};
        LIST_SORT(&scratch, &largest, own, state->tree.position_of[own->host]);
        enough = subtree_new(&scratch, state, pieces, largest, placer->home);
        fitted = enough && try_tiling(placer, pieces, largest, " on the largest hosts");
    }
    arena_free(&scratch);
    return fitted;
}

// Returns whether pieces of at most this size fit.
static bool try_size(struct uniform_placer *placer, uint32_t size, struct host_capacities hosts)
{
    uint64_t capacity = 0;
    uint32_t smallest = UINT32_MAX, largest = 0;
    LIST_EACH (host, &hosts) {
        if (host->ranks < size)
            continue;
        capacity += host->ranks;
        smallest = MIN(smallest, host->ranks);
        largest = MAX(largest, host->ranks);
    }
    if (capacity < placer->replica.group->ranks || !placer->tries_left)
        return false;
    const struct pieces *pieces = pieces_of_size(placer, size);
    bool fitted = smallest / size < largest / size && try_largest_hosts(placer, pieces, hosts);
    return try_tiling(placer, pieces, hosts, "") || fitted;
}

// Pieces as large as hosts allow cut the least traffic, unless they split the heaviest rings.
// Smaller ones can use hosts that are partly taken. The smallest waste nothing, so they fit if
// anything does.
static void try_sizes(struct uniform_placer *placer, struct host_capacities hosts)
{
    const struct job_group *group = placer->replica.group;
    uint32_t largest = 0, smallest = UINT32_MAX, per_host = placer->per_host;
    LIST_EACH (host, &hosts) {
        largest = MAX(largest, MIN(host->ranks, group->ranks));
        smallest = MIN(smallest, host->ranks);
    }
    if (!largest)
        return;
    uint32_t ring = group->traffic.heaviest ? group->traffic.heaviest->size : 1,
             aligned = largest / ring * ring;
    bool fitted =
        aligned && aligned < largest && aligned % per_host == 0 && try_size(placer, aligned, hosts);
    fitted |= try_size(placer, largest, hosts);
    if (fitted && smallest >= largest && group->ranks % largest == 0 &&
        pieces_of_size(placer, largest)->are_tiles)
        return;
    for (uint32_t size = largest / 2 / per_host * per_host; size > per_host;
         size = size / 2 / per_host * per_host)
        if (placer->tries_left > 2 || !fitted)
            fitted |= try_size(placer, size, hosts);
    if (largest > per_host)
        try_size(placer, per_host, hosts);
}

// Tiling knows nothing of the links in a host. So where hosts differ in those, it is run on three
// views of them: only the best linked hosts, all hosts, and just the GPUs that NVLink joins in
// each.
enum host_view { VIEW_BEST_LINKED, VIEW_ALL, VIEW_LINKED_PART };

static uint32_t linkage(const struct cluster *cluster, const struct host_capacity *host)
{
    if (cluster_on_fabric(cluster, (struct device){host->host, 0, 0}))
        return MAX_GPUS + 1;
    return host->linked == host->ranks && host->linked > 1 ? MAX_GPUS : host->linked;
}

static void try_view(struct uniform_placer *placer, enum host_view view)
{
    const struct cluster *cluster = placer->state->cluster;
    uint32_t best = 0;
    LIST_EACH (host, &placer->hosts)
        best = MAX(best, linkage(cluster, host));
    struct arena scratch = {0};
    struct host_capacities hosts = {NEW_ARRAY(&scratch, struct host_capacity, placer->hosts.count),
                                    0, 0};
    bool differs = view == VIEW_ALL;
    LIST_EACH (host, &placer->hosts) {
        uint32_t ranks = host->ranks;
        if (view == VIEW_BEST_LINKED && linkage(cluster, host) < best &&
            (ranks > 1 || best > MAX_GPUS))
            ranks = 0;
        if (view == VIEW_LINKED_PART && best > 1)
            ranks = host->linked / placer->per_host * placer->per_host;
        differs |= ranks != host->ranks;
        if (ranks)
            hosts.items[hosts.count++] = (struct host_capacity){host->host, ranks, host->linked};
    }
    size_t tries = RANKS_TO_TRY / (placer->replica.group->ranks + placer->hosts.count);
    placer->tries_left = placer->thorough ? (uint32_t)MIN(MAX(tries, FEWEST_TRIES), MOST_TRIES)
                                          : !placer->candidates.latest && !placer->candidates.best;
    if (differs)
        try_sizes(placer, hosts);
    arena_free(&scratch);
}

// The best tiling does not always anneal to the best result, so the next best are annealed too.
static void anneal_best(struct uniform_placer *placer)
{
    if (placer->best[0].mapping.subtree)
        set_aside(placer);
    else // the only tiling need not be scored
        placer->best[0] = placer->latest;
    placer->latest = (struct tiling){0};
    size_t count = placer->replica.group->ranks <= FEW_RANKS ? MOST_ANNEALED : MOST_ANNEALED - 1;
    for (size_t i = 0; i < MOST_ANNEALED; i++) {
        struct tiling *tiling = &placer->best[i];
        if (placer->thorough && i < count && tiling->mapping.subtree && anneal(&tiling->mapping)) {
            mapping_order_hosts(&tiling->mapping);
            candidates_set_aside(&placer->candidates);
            placer->candidates.latest = place_tiling(placer, tiling) ? "annealing" : NULL;
        }
        arena_free(&tiling->arena);
        *tiling = (struct tiling){0};
    }
}

static void try_nvlink_mode(struct uniform_placer *placer, enum nvlink_mode nvlink,
                            const uint32_t *hosts, size_t count)
{
    struct state *state = placer->state;
    const struct job_group *group = placer->replica.group;
    set_aside(placer);
    placer->nvlink = nvlink;
    placer->blocks = &group->blocks;
    if (nvlink != group->nvlink) {
        struct blocks blocks = blocks_new(&placer->arena, state->problem, group, nvlink);
        placer->blocks = COPY_ARRAY(&placer->arena, &blocks, 1);
    }
    struct capacity_query query = state_query(state, placer->replica, placer->blocks);
    bool fabric_only = nvlink == NVLINK_AS_LEVEL && group->nvlink == NVLINK_EITHER;
    placer->per_host = query.per_host;
    placer->hosts =
        (struct host_capacities){NEW_ARRAY(&placer->arena, struct host_capacity, count), 0, 0};
    for (size_t i = 0; i < count; i++) {
        struct host_capacity host = state_capacity(state, &query, hosts[i]);
        if (host.ranks &&
            (!fabric_only || cluster_kind(state->cluster, hosts[i])->gpus->nvlink_all))
            placer->hosts.items[placer->hosts.count++] = host;
    }

    if (place_on_one_host(placer)) {
        placer->candidates.latest = "one host";
        if (!placer->thorough ||
            score_is_unbeatable(state_add_score(state, placer->replica, (struct score){0}),
                                &group->traffic, group->any_gpu))
            return;
    }
    if (!placer->blocks->regular || placer->hosts.count < 2)
        return;
    for (enum host_view view = VIEW_BEST_LINKED; view <= VIEW_LINKED_PART; view++)
        try_view(placer, view);
    anneal_best(placer);
}

bool place_uniform(struct state *state, struct rank_ref replica, const uint32_t *hosts,
                   size_t host_count, uint32_t home, bool thorough)
{
    struct uniform_placer placer = {state, replica, home, thorough,
                                    .candidates = {.state = state, .replica = replica}};
    bool either = replica.group->nvlink == NVLINK_EITHER;
    if (either && blocks_at(&replica.group->blocks, SCOPE_NVLINK))
        try_nvlink_mode(&placer, NVLINK_AS_LEVEL, hosts, host_count);
    try_nvlink_mode(&placer, either ? NVLINK_IN_HOST : replica.group->nvlink, hosts, host_count);
    bool placed = candidates_finish(&placer.candidates);
    arena_free(&placer.arena);
    return placed;
}
