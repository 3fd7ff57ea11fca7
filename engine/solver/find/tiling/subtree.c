#include "engine/solver/find/tiling/subtree.h"

#include "base/sort.h"
#include "engine/score/distance.h"

static uint32_t round_down(uint64_t count, uint32_t unit)
{
    return (uint32_t)(MIN(count, MAX_RANKS) / unit * unit);
}

static void add_parents(struct arena *arena, struct subtree *subtree, const struct cluster *cluster,
                        uint32_t depth, uint32_t home)
{
    LIST_EACH (child, &subtree->at[depth + 1]) {
        uint32_t domain = depth + 1 == subtree->host_depth
                              ? cluster->hosts.items[child->id].domain
                              : cluster->domains.items[child->id].parent;
        size_t count = subtree->at[depth].count;
        if (!count || subtree->at[depth].items[count - 1].id != domain)
            LIST_ADD(arena, &subtree->at[depth],
                     (struct subtree_node){
                         domain, .first_child = (uint32_t)(child - subtree->at[depth + 1].items)});
        child->parent = (uint32_t)subtree->at[depth].count - 1;
        struct subtree_node *node = &subtree->at[depth].items[child->parent];
        node->child_count++;
        node->slots = MIN(node->slots + child->slots, MAX_RANKS);
        node->open += child->open;
        node->is_home = home != NO_HOST && domain == cluster_domain_at(cluster, home, depth);
    }
    LIST_EACH (node, &subtree->at[depth])
        node->slots = round_down(node->slots, subtree->pieces->unit[depth]);
}

// Larger first, and then fuller.
static uint64_t size_key(uint32_t size, uint32_t open, uint32_t index)
{
    enum { OPEN_BITS = 17 };
    return sort_key((uint64_t)(MAX_RANKS - size) << OPEN_BITS | MIN(open, (1 << OPEN_BITS) - 1),
                    index);
}

static void rank_children(struct subtree *subtree, uint32_t depth)
{
    struct arena scratch = {0};
    const struct subtree_node *children = subtree->at[depth + 1].items;
    uint64_t *keys = NEW_ARRAY(&scratch, uint64_t, subtree->at[depth + 1].count);
    LIST_EACH (node, &subtree->at[depth]) {
        for (uint32_t i = node->first_child; i < node->first_child + node->child_count; i++)
            keys[i] = size_key(children[i].preferred, children[i].open, i);
        sort_keys(keys + node->first_child, node->child_count);
    }
    for (size_t i = 0; i < subtree->at[depth + 1].count; i++)
        subtree->by_size[depth + 1][i] = sort_key_index(keys[i]);
    arena_free(&scratch);
}

struct subtree *subtree_new(struct arena *arena, const struct state *state,
                            const struct pieces *pieces, struct host_capacities hosts,
                            uint32_t home)
{
    const struct cluster *cluster = state->cluster;
    struct subtree *subtree = NEW(arena, struct subtree);
    subtree->pieces = pieces;
    uint32_t host_depth = subtree->host_depth = (uint32_t)cluster->levels.count + 1;
    subtree->at[host_depth].items = NEW_ARRAY(arena, struct subtree_node, hosts.count);
    bool on_fabric = true;
    LIST_EACH (host, &hosts) {
        if (host->ranks < pieces->size)
            continue;
        uint32_t slots = MIN(host->ranks / pieces->size, pieces->count),
                 open = state->open_in_host[host->host],
                 unlinked = host->ranks - MIN(host->linked, host->ranks);
        subtree->at[host_depth].items[subtree->at[host_depth].count++] =
            (struct subtree_node){host->host, .slots = slots, .preferred = slots,
                                  .open = open + unlinked, .is_home = host->host == home};
        on_fabric &= open && cluster_on_fabric(cluster, (struct device){host->host, 0, 0});
    }
    for (uint32_t depth = host_depth; depth > 0; depth--) {
        add_parents(arena, subtree, cluster, depth - 1, home);
        subtree->by_size[depth] = NEW_ARRAY(arena, uint32_t, subtree->at[depth].count);
        subtree->step[depth] = (double)distance_added_at(cluster, depth - 1, on_fabric);
    }
    if (!subtree->at[0].count || subtree->at[0].items[0].slots < pieces->count)
        return NULL;
    rank_children(subtree, host_depth - 1);
    return subtree;
}

// The cost of dividing `count` pieces under a node, if each part that they fall into cuts one edge.
static double guess_cost(const struct subtree *subtree, uint32_t depth,
                         const struct subtree_node *node, uint32_t count)
{
    double cost = 0;
    for (uint32_t i = 0; i < node->child_count && count; i++) {
        const struct subtree_node *child =
            &subtree->at[depth + 1].items[subtree->by_size[depth + 1][node->first_child + i]];
        uint32_t taken = MIN(count, child->preferred ? child->preferred : child->slots);
        cost += subtree->step[depth + 1] + (taken == child->preferred
                                                ? child->full_cost
                                                : guess_cost(subtree, depth + 1, child, taken));
        count -= taken;
    }
    return cost;
}

// Sums the racks' preferred slots up the tree.
static void sum_preferred(struct subtree *subtree)
{
    for (uint32_t depth = subtree->host_depth; depth-- > 0;) {
        bool is_rack = depth + 1 == subtree->host_depth;
        if (!is_rack)
            rank_children(subtree, depth);
        LIST_EACH (node, &subtree->at[depth]) {
            uint64_t below = 0;
            for (uint32_t i = 0; i < node->child_count && !is_rack; i++)
                below += subtree->at[depth + 1].items[node->first_child + i].preferred;
            node->preferred =
                is_rack ? node->preferred : round_down(below, subtree->pieces->unit[depth]);
            node->full_cost = depth ? guess_cost(subtree, depth, node, node->preferred) : 0;
        }
    }
}

// Adds a key for each rack under the fewest children that hold `count` pieces, and so on down.
static void list_racks(const struct subtree *subtree, uint32_t depth,
                       const struct subtree_node *node, uint32_t count, uint64_t *keys,
                       size_t *used)
{
    bool of_racks = depth + 2 == subtree->host_depth;
    for (uint32_t i = 0; i < node->child_count && (count || of_racks); i++) {
        uint32_t index = subtree->by_size[depth + 1][node->first_child + i];
        const struct subtree_node *child = &subtree->at[depth + 1].items[index];
        if (of_racks)
            keys[(*used)++] = size_key(child->preferred, child->open, index);
        else
            list_racks(subtree, depth + 1, child, MIN(count, child->preferred), keys, used);
        count -= MIN(count, child->preferred);
    }
}

static void prefer_fewest_racks(struct subtree *subtree)
{
    struct arena scratch = {0};
    struct subtree_node *racks = subtree->at[subtree->host_depth - 1].items;
    size_t count = subtree->at[subtree->host_depth - 1].count, used = 0;
    uint64_t *keys = NEW_ARRAY(&scratch, uint64_t, count);
    bool *kept = NEW_ARRAY(&scratch, bool, count);
    list_racks(subtree, 0, subtree->at[0].items, subtree->pieces->count, keys, &used);
    sort_keys(keys, used);
    for (size_t i = 0, held = 0; i < used && held < subtree->pieces->count; i++) {
        kept[sort_key_index(keys[i])] = true;
        held += racks[sort_key_index(keys[i])].preferred;
    }
    for (size_t i = 0; i < count; i++)
        racks[i].preferred = kept[i] || racks[i].is_home ? racks[i].preferred : 0;
    arena_free(&scratch);
    sum_preferred(subtree);
}

void subtree_set_policy(struct subtree *subtree, struct rack_policy policy)
{
    subtree->policy = policy;
    LIST_EACH (rack, &subtree->at[subtree->host_depth - 1]) {
        rack->preferred =
            rack->slots < policy.least_slots ? 0 : round_down(rack->slots, policy.unit);
        rack->preferred = rack->is_home && !rack->preferred ? rack->slots : rack->preferred;
    }
    sum_preferred(subtree);
    if (policy.fewest_racks)
        prefer_fewest_racks(subtree);
}

// The children's slots as they are handed out, largest first.
struct divider {
    struct arena *arena;
    const struct subtree *subtree;
    uint32_t depth; // of the children
    const struct subtree_node *children;
    uint32_t *taken, *left; // by child
    uint64_t *queue;
    uint32_t count, next;
    struct segments *segments;
};

static uint64_t queue_up(struct divider *divider)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < divider->count; i++) {
        divider->queue[i] = size_key(divider->left[i], divider->children[i].open, i);
        total += divider->left[i];
    }
    sort_keys(divider->queue, divider->count);
    divider->next = 0;
    return total;
}

static void hand_out(struct divider *divider, uint32_t position, uint32_t count)
{
    uint32_t child = sort_key_index(divider->queue[position]);
    LIST_ADD(divider->arena, divider->segments, (struct segment){child, count});
    divider->taken[child] += count;
    divider->left[child] -= MIN(count, divider->left[child]);
    if (position == divider->next && !divider->left[child]) {
        divider->next++;
        return;
    }
    uint64_t key = size_key(divider->left[child], divider->children[child].open, child);
    for (; position + 1 < divider->count && divider->queue[position + 1] < key; position++)
        divider->queue[position] = divider->queue[position + 1];
    divider->queue[position] = key;
}

// The queue position of the child that takes all of `count` most cheaply, and then most tightly.
// The last pieces may go to slots that are not preferred, since that divides nothing.
static uint32_t best_fit(const struct divider *divider, uint32_t count, bool are_last)
{
    uint32_t best = UINT32_MAX, least_open = 0;
    double least_cost = 0;
    bool is_rack = divider->depth + 1 >= divider->subtree->host_depth;
    for (uint32_t position = divider->next; position < divider->count; position++) {
        uint32_t index = sort_key_index(divider->queue[position]);
        const struct subtree_node *child = &divider->children[index];
        if ((are_last && is_rack ? child->slots - divider->taken[index] : divider->left[index]) <
            count)
            continue;
        double cost = are_last ? guess_cost(divider->subtree, divider->depth, child, count) : 0;
        uint32_t open = are_last ? child->open : divider->left[index];
        if (best == UINT32_MAX || cost < least_cost ||
            (cost == least_cost &&
             (open < least_open ||
              (open == least_open && index < sort_key_index(divider->queue[best]))))) {
            best = position;
            least_cost = cost;
            least_open = open;
        }
    }
    return best;
}

static void divide(struct divider *divider, uint32_t count, bool are_last)
{
    for (uint32_t position = divider->next; position < divider->count && are_last; position++) {
        uint32_t child = sort_key_index(divider->queue[position]),
                 part = MIN(divider->left[child], count);
        if (divider->children[child].is_home && part) {
            hand_out(divider, position, part);
            count -= part;
            break;
        }
    }
    uint32_t largest = 0;
    for (uint32_t i = 0; i < divider->count && are_last; i++)
        largest = MAX(largest, divider->children[i].slots - divider->taken[i]);
    while (count) {
        uint32_t left = divider->left[sort_key_index(divider->queue[divider->next])];
        uint32_t fit =
            count <= MAX(left, largest) ? best_fit(divider, count, are_last) : UINT32_MAX;
        hand_out(divider, fit == UINT32_MAX ? divider->next : fit,
                 fit == UINT32_MAX ? left : count);
        count -= fit == UINT32_MAX ? left : count;
    }
}

// Gives each child one segment, in the cluster's order but with those that are no multiple of
// the grain last.
static void tidy_segments(const struct divider *divider, uint32_t grain)
{
    divider->segments->count = 0;
    for (int uneven = 0; uneven <= 1; uneven++)
        for (uint32_t i = 0; i < divider->count; i++)
            if (divider->taken[i] && (divider->taken[i] % grain != 0) == uneven)
                LIST_ADD(divider->arena, divider->segments, (struct segment){i, divider->taken[i]});
}

bool subtree_divide(struct arena *arena, const struct subtree *subtree, uint32_t depth,
                    const struct subtree_node *node, uint32_t count, uint32_t grain,
                    struct segments *segments)
{
    uint32_t children = node->child_count;
    struct divider divider = {arena,
                              subtree,
                              depth + 1,
                              subtree->at[depth + 1].items + node->first_child,
                              .taken = NEW_ARRAY(arena, uint32_t, children),
                              .left = NEW_ARRAY(arena, uint32_t, children),
                              .queue = NEW_ARRAY(arena, uint64_t, children),
                              .count = children,
                              .segments = segments};
    for (uint32_t i = 0; i < children; i++) {
        divider.left[i] = round_down(divider.children[i].preferred, grain);
        if (divider.children[i].is_home && divider.children[i].preferred && !divider.left[i])
            return false;
    }
    uint64_t slots = queue_up(&divider);
    uint32_t preferred = (uint32_t)MIN(slots, count);
    if (preferred < count && grain > 1)
        return false;
    *segments = (struct segments){0};
    divide(&divider, preferred, preferred == count);
    bool to_racks = depth + 2 == subtree->host_depth;
    if (to_racks)
        tidy_segments(&divider, MAX(grain, subtree->policy.unit));

    // The rest go to the slots that are left. In a rack they make a second segment, so that they do
    // not shift the whole units of the racks after it.
    if (preferred < count) {
        for (uint32_t i = 0; i < children; i++)
            divider.left[i] = divider.children[i].slots - divider.taken[i];
        queue_up(&divider);
        divide(&divider, count - preferred, false);
    }
    if (!to_racks)
        tidy_segments(&divider, grain);
    return true;
}
