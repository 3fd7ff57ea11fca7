#include "engine/solver/tiling/sites.h"

#include "base/random.h"
#include "base/sort.h"

enum { MOST_DEALING = 4000000 };

static uint32_t round_down(uint64_t count, uint32_t unit)
{
    return (uint32_t)(MIN(count, MAX_RANKS) / unit * unit);
}

static void add_parents(struct arena *arena, struct sites *sites, const struct cluster *cluster,
                        uint32_t depth, uint32_t home)
{
    LIST_EACH (child, &sites->at[depth + 1]) {
        uint32_t domain = depth + 1 == sites->host_depth ? cluster->hosts.items[child->id].domain
                                                         : cluster->domains.items[child->id].parent;
        size_t count = sites->at[depth].count;
        if (!count || sites->at[depth].items[count - 1].id != domain)
            LIST_ADD(arena, &sites->at[depth],
                     (struct site){domain,
                                   .first_child = (uint32_t)(child - sites->at[depth + 1].items)});
        child->parent = (uint32_t)sites->at[depth].count - 1;
        struct site *site = &sites->at[depth].items[child->parent];
        site->child_count++;
        site->slots = MIN(site->slots + child->slots, MAX_RANKS);
        site->open += child->open;
        site->is_home = home != NO_HOST && domain == cluster_domain_at(cluster, home, depth);
    }
    LIST_EACH (site, &sites->at[depth])
        site->slots = round_down(site->slots, sites->pieces->unit[depth]);
}

// Larger first, and then fuller.
static uint64_t size_key(uint32_t size, uint32_t open, uint32_t index)
{
    enum { OPEN_BITS = 17 };
    return sort_key((uint64_t)(MAX_RANKS - size) << OPEN_BITS | MIN(open, (1 << OPEN_BITS) - 1),
                    index);
}

static void rank_children(struct sites *sites, uint32_t depth)
{
    struct arena scratch = {0};
    const struct site *children = sites->at[depth + 1].items;
    uint64_t *keys = NEW_ARRAY(&scratch, uint64_t, sites->at[depth + 1].count);
    LIST_EACH (site, &sites->at[depth]) {
        for (uint32_t i = site->first_child; i < site->first_child + site->child_count; i++)
            keys[i] = size_key(children[i].liked, children[i].open, i);
        sort_keys(keys + site->first_child, site->child_count);
    }
    for (size_t i = 0; i < sites->at[depth + 1].count; i++)
        sites->by_size[depth + 1][i] = sort_key_index(keys[i]);
    arena_free(&scratch);
}

static double distance_below(const struct cluster *cluster, uint32_t depth, bool on_fabric)
{
    if (depth > cluster->levels.count || (on_fabric && depth >= cluster->nvlink_depth))
        return DISTANCE_NVLINK;
    return (double)((uint64_t)DISTANCE_SWITCH << (cluster->levels.count - depth));
}

struct sites *sites_new(struct arena *arena, const struct cluster *cluster,
                        const struct pieces *pieces, const struct host_offer *offers, size_t count,
                        uint32_t home, bool on_fabric)
{
    struct sites *sites = NEW(arena, struct sites);
    sites->pieces = pieces;
    uint32_t host_depth = sites->host_depth = (uint32_t)cluster->levels.count + 1;
    sites->at[host_depth].items = NEW_ARRAY(arena, struct site, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t slots = MIN(offers[i].ranks / pieces->size, pieces->count);
        if (slots)
            sites->at[host_depth].items[sites->at[host_depth].count++] =
                (struct site){offers[i].host, .slots = slots, .liked = slots,
                              .open = offers[i].open, .is_home = offers[i].host == home};
    }
    for (uint32_t depth = host_depth; depth > 0; depth--) {
        add_parents(arena, sites, cluster, depth - 1, home);
        sites->by_size[depth] = NEW_ARRAY(arena, uint32_t, sites->at[depth].count);
        sites->step[depth] = distance_below(cluster, depth - 1, on_fabric) -
                             distance_below(cluster, depth, on_fabric);
    }
    if (!sites->at[0].count || sites->at[0].items[0].slots < pieces->count)
        return NULL;
    rank_children(sites, host_depth - 1);
    return sites;
}

// Each part costs about its boundary, which in a ring does not grow with its size.
static double part_cost(const struct sites *sites, uint32_t depth, uint32_t count)
{
    return sites->step[depth] * (sites->recipe.large_parts ? __builtin_sqrt(count) : 1);
}

static double guess_parts(const struct sites *sites, uint32_t depth, const struct site *site,
                          uint32_t count)
{
    double cost = 0;
    for (uint32_t i = 0; i < site->child_count && count; i++) {
        const struct site *child =
            &sites->at[depth + 1].items[sites->by_size[depth + 1][site->first_child + i]];
        uint32_t taken = MIN(count, child->liked ? child->liked : child->slots);
        cost += part_cost(sites, depth + 1, taken) +
                (taken == child->liked ? child->full_parts
                                       : guess_parts(sites, depth + 1, child, taken));
        count -= taken;
    }
    return cost;
}

// From the racks up.
static void sum_liked(struct sites *sites)
{
    for (uint32_t depth = sites->host_depth - 1; depth != UINT32_MAX; depth--) {
        bool is_rack = depth + 1 == sites->host_depth;
        if (!is_rack)
            rank_children(sites, depth);
        LIST_EACH (site, &sites->at[depth]) {
            uint64_t liked = 0;
            for (uint32_t i = 0; i < site->child_count && !is_rack; i++)
                liked += sites->at[depth + 1].items[site->first_child + i].liked;
            if (!is_rack)
                site->liked = sites->recipe.fill_pods
                                  ? site->slots
                                  : round_down(liked, sites->pieces->unit[depth]);
            site->full_parts = depth ? guess_parts(sites, depth, site, site->liked) : 0;
        }
    }
}

// Adds a key for each rack under the fewest children that hold `count` pieces, and so on down.
static void list_racks(const struct sites *sites, uint32_t depth, const struct site *site,
                       uint32_t count, uint64_t *keys, size_t *used)
{
    bool of_racks = depth + 2 == sites->host_depth;
    for (uint32_t i = 0; i < site->child_count && (count || of_racks); i++) {
        uint32_t index = sites->by_size[depth + 1][site->first_child + i];
        const struct site *child = &sites->at[depth + 1].items[index];
        if (of_racks)
            keys[(*used)++] = size_key(child->liked, child->open, index);
        else
            list_racks(sites, depth + 1, child, MIN(count, child->liked), keys, used);
        count -= MIN(count, child->liked);
    }
}

static void keep_fewest_racks(struct sites *sites)
{
    struct arena scratch = {0};
    struct site *racks = sites->at[sites->host_depth - 1].items;
    size_t count = sites->at[sites->host_depth - 1].count, used = 0;
    uint64_t *keys = NEW_ARRAY(&scratch, uint64_t, count);
    bool *kept = NEW_ARRAY(&scratch, bool, count);
    list_racks(sites, 0, sites->at[0].items, sites->pieces->count, keys, &used);
    sort_keys(keys, used);
    for (size_t i = 0, held = 0; i < used && held < sites->pieces->count; i++) {
        kept[sort_key_index(keys[i])] = true;
        held += racks[sort_key_index(keys[i])].liked;
    }
    for (size_t i = 0; i < count; i++)
        racks[i].liked = kept[i] || racks[i].is_home ? racks[i].liked : 0;
    arena_free(&scratch);
}

uint64_t sites_follow(struct sites *sites, struct recipe recipe)
{
    sites->recipe = recipe;
    LIST_EACH (rack, &sites->at[sites->host_depth - 1]) {
        rack->liked =
            rack->slots < recipe.smallest_rack ? 0 : round_down(rack->slots, recipe.rack_unit);
        rack->liked = rack->is_home && !rack->liked ? rack->slots : rack->liked;
    }
    sum_liked(sites);
    if (recipe.fewest_racks && sites->host_depth > 2) {
        keep_fewest_racks(sites);
        sum_liked(sites);
    }
    uint64_t hash = recipe.large_parts;
    for (uint32_t depth = 0; depth < sites->host_depth; depth++)
        LIST_EACH (site, &sites->at[depth])
            hash = mix_bits(hash ^ site->liked) + 1;
    return hash;
}

// The children's room as it is handed out, largest first.
struct dealer {
    struct arena *arena;
    const struct sites *sites;
    uint32_t depth; // of the children
    const struct site *children;
    uint32_t *taken, *left; // by child
    uint64_t *queue;
    uint32_t count, next;
    struct segments *segments;
};

static uint64_t queue_up(struct dealer *dealer)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < dealer->count; i++) {
        dealer->queue[i] = size_key(dealer->left[i], dealer->children[i].open, i);
        total += dealer->left[i];
    }
    sort_keys(dealer->queue, dealer->count);
    dealer->next = 0;
    return total;
}

static void hand_out(struct dealer *dealer, uint32_t position, uint32_t count)
{
    uint32_t child = sort_key_index(dealer->queue[position]);
    LIST_ADD(dealer->arena, dealer->segments, (struct segment){child, count});
    dealer->taken[child] += count;
    dealer->left[child] -= MIN(count, dealer->left[child]);
    if (position == dealer->next && !dealer->left[child]) {
        dealer->next++;
        return;
    }
    uint64_t key = size_key(dealer->left[child], dealer->children[child].open, child);
    for (; position + 1 < dealer->count && dealer->queue[position + 1] < key; position++)
        dealer->queue[position] = dealer->queue[position + 1];
    dealer->queue[position] = key;
}

// The queue position of the child that takes all of `count` most cheaply, and then most tightly.
// The last pieces may go where they are not liked, since that divides nothing.
static uint32_t best_fit(const struct dealer *dealer, uint32_t count, bool are_last)
{
    uint32_t best = UINT32_MAX, least_open = 0;
    double least_cost = 0;
    bool is_rack = dealer->depth + 1 >= dealer->sites->host_depth;
    for (uint32_t position = dealer->next; position < dealer->count; position++) {
        uint32_t index = sort_key_index(dealer->queue[position]);
        const struct site *child = &dealer->children[index];
        if ((are_last && is_rack ? child->slots - dealer->taken[index] : dealer->left[index]) <
            count)
            continue;
        double cost = are_last ? guess_parts(dealer->sites, dealer->depth, child, count) : 0;
        uint32_t open = are_last ? child->open : dealer->left[index];
        if (best == UINT32_MAX || cost < least_cost ||
            (cost == least_cost &&
             (open < least_open ||
              (open == least_open && index < sort_key_index(dealer->queue[best]))))) {
            best = position;
            least_cost = cost;
            least_open = open;
        }
    }
    return best;
}

static void deal(struct dealer *dealer, uint32_t count, bool are_last)
{
    for (uint32_t position = dealer->next; position < dealer->count && are_last; position++) {
        uint32_t child = sort_key_index(dealer->queue[position]),
                 part = MIN(dealer->left[child], count);
        if (dealer->children[child].is_home && part) {
            hand_out(dealer, position, part);
            count -= part;
            break;
        }
    }
    uint32_t largest = 0;
    for (uint32_t i = 0; i < dealer->count && are_last; i++)
        largest = MAX(largest, dealer->children[i].slots - dealer->taken[i]);
    while (count) {
        uint32_t left = dealer->left[sort_key_index(dealer->queue[dealer->next])];
        uint32_t fit = count <= MAX(left, largest) ? best_fit(dealer, count, are_last) : UINT32_MAX;
        hand_out(dealer, fit == UINT32_MAX ? dealer->next : fit, fit == UINT32_MAX ? left : count);
        count -= fit == UINT32_MAX ? left : count;
    }
}

// Gives each child one segment, in the cluster's order but with those that are out of step last.
static void tidy_segments(const struct dealer *dealer, uint32_t grain)
{
    dealer->segments->count = 0;
    for (int uneven = 0; uneven <= 1; uneven++)
        for (uint32_t i = 0; i < dealer->count; i++)
            if (dealer->taken[i] && (dealer->taken[i] % grain != 0) == uneven)
                LIST_ADD(dealer->arena, dealer->segments, (struct segment){i, dealer->taken[i]});
}

bool sites_share(struct arena *arena, const struct sites *sites, uint32_t depth,
                 const struct site *site, uint32_t count, uint32_t grain, struct segments *segments)
{
    uint32_t children = site->child_count, rack_unit = sites->recipe.rack_unit;
    struct dealer dealer = {arena,
                            sites,
                            depth + 1,
                            sites->at[depth + 1].items + site->first_child,
                            NEW_ARRAY(arena, uint32_t, children),
                            NEW_ARRAY(arena, uint32_t, children),
                            NEW_ARRAY(arena, uint64_t, children),
                            children,
                            0,
                            segments};
    bool to_racks = depth + 2 == sites->host_depth;
    for (uint32_t i = 0; i < children; i++) {
        dealer.left[i] = round_down(dealer.children[i].liked, grain);
        if (dealer.children[i].is_home && dealer.children[i].liked && !dealer.left[i])
            return false;
    }
    uint64_t room = queue_up(&dealer);
    uint32_t liked = (uint32_t)MIN(room, count);
    if (liked < count && grain > 1)
        return false;
    *segments = (struct segments){0};
    deal(&dealer, liked, liked == count);
    if (to_racks)
        tidy_segments(&dealer, MAX(grain, rack_unit));

    // What the racks have left over takes one tile at a time, so that few tiles are split, and
    // each in few parts.
    for (uint32_t i = 0; i < children && liked < count; i++)
        dealer.left[i] = dealer.children[i].slots - dealer.taken[i];
    if (liked < count)
        queue_up(&dealer);
    bool by_tile = to_racks && rack_unit > sites->pieces->unit[depth + 1] &&
                   (uint64_t)count / rack_unit * children < MOST_DEALING;
    for (uint32_t rest = count - liked, part; rest; rest -= part)
        deal(&dealer, part = by_tile ? MIN(rest, rack_unit) : rest, false);
    if (!to_racks)
        tidy_segments(&dealer, grain);
    return true;
}
