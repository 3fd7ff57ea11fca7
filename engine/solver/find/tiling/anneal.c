#include "engine/solver/find/tiling/anneal.h"

#include "base/random.h"

#define NO_PIECE UINT32_MAX

enum {
    STAGES = 24,
    MOVES_PER_RANK = 800,
    MOST_MOVES = 1000000,
    TILE_MOVES = 40000,
    FEW_TILES = 512
};

// A place for one piece on a host.
struct anneal_slot {
    uint32_t piece, host;
    uint32_t first_in_host, count_in_host, first_in_rack, count_in_rack;
};

// A host's code has a field for its place under each switch, with the outermost highest. So the
// highest bit in which two codes differ tells at which switch the hosts part.
struct annealer {
    const struct pieces *pieces;
    struct random random;
    uint64_t *host_code, *code; // by host, and by piece
    float distance[65];         // by the number of bits in which two codes differ
    uint64_t fixed_bits;        // a rule keeps every piece under the switch that these bits name
    LIST(struct anneal_slot) slots;
    uint32_t *slot_of;
};

static int bit_length(uint64_t bits)
{
    return bits ? 64 - __builtin_clzll(bits) : 0;
}

static bool encode_hosts(struct arena *arena, struct annealer *annealer,
                         const struct subtree *subtree)
{
    size_t hosts = subtree->at[subtree->host_depth].count;
    uint32_t *node = NEW_ARRAY(arena, uint32_t, hosts);
    annealer->host_code = NEW_ARRAY(arena, uint64_t, hosts);
    for (uint32_t host = 0; host < hosts; host++)
        node[host] = host;
    int bits = 0;
    float distance = 0;
    for (uint32_t depth = subtree->host_depth; depth > 0; depth--) {
        uint32_t widest = 0;
        LIST_EACH (parent, &subtree->at[depth - 1])
            widest = MAX(widest, parent->child_count);
        if (bits + bit_length(widest - 1) >= 64)
            return false;
        for (uint32_t host = 0; host < hosts; host++) {
            uint32_t parent = subtree->at[depth].items[node[host]].parent;
            annealer->host_code[host] |=
                (uint64_t)(node[host] - subtree->at[depth - 1].items[parent].first_child) << bits;
            node[host] = parent;
        }
        if (subtree->pieces->unit[depth] > 1 && !annealer->fixed_bits)
            annealer->fixed_bits = ~0ULL << bits;
        distance += (float)subtree->step[depth];
        for (int added = bit_length(widest - 1); added > 0; added--)
            annealer->distance[++bits] = distance;
    }
    return true;
}

// Only the racks in use get slots, since every move is towards a neighbour.
static void make_slots(struct arena *arena, struct annealer *annealer,
                       const struct subtree *subtree, const uint32_t *host_of)
{
    const struct subtree_node *hosts = subtree->at[subtree->host_depth].items;
    uint32_t *next_slot = NEW_ARRAY(arena, uint32_t, subtree->at[subtree->host_depth].count);
    bool *has_slots = NEW_ARRAY(arena, bool, subtree->at[subtree->host_depth - 1].count);
    for (uint32_t piece = 0; piece < annealer->pieces->count; piece++) {
        uint32_t parent = hosts[host_of[piece]].parent, first = (uint32_t)annealer->slots.count;
        const struct subtree_node *rack = &subtree->at[subtree->host_depth - 1].items[parent];
        for (uint32_t host = rack->first_child;
             !has_slots[parent] && host < rack->first_child + rack->child_count; host++) {
            next_slot[host] = (uint32_t)annealer->slots.count;
            for (uint32_t i = 0; i < hosts[host].slots; i++)
                LIST_ADD(arena, &annealer->slots,
                         (struct anneal_slot){NO_PIECE, host, next_slot[host], hosts[host].slots,
                                              first, 0});
        }
        for (size_t slot = first; slot < annealer->slots.count; slot++)
            annealer->slots.items[slot].count_in_rack = (uint32_t)annealer->slots.count - first;
        has_slots[parent] = true;
        annealer->slot_of[piece] = next_slot[host_of[piece]]++;
        annealer->slots.items[annealer->slot_of[piece]].piece = piece;
        annealer->code[piece] = annealer->host_code[host_of[piece]];
    }
}

// What moving a piece adds to the cost, its traffic with `partner` aside.
static float change_for(const struct annealer *annealer, uint32_t piece, uint64_t to,
                        uint32_t partner)
{
    const struct pieces *pieces = annealer->pieces;
    uint64_t from = annealer->code[piece];
    float change = 0;
    for (uint32_t e = pieces->first_edge[piece]; e < pieces->first_edge[piece + 1]; e++) {
        uint64_t other = annealer->code[pieces->edges[e].to];
        float farther = annealer->distance[bit_length(to ^ other)] -
                        annealer->distance[bit_length(from ^ other)];
        change += pieces->edges[e].to == partner ? 0 : pieces->edges[e].weight * farther;
    }
    return change;
}

// Returns the change in cost.
static float try_move(struct annealer *annealer, uint32_t piece, float temperature)
{
    const struct pieces *pieces = annealer->pieces;
    uint32_t degree = pieces->first_edge[piece + 1] - pieces->first_edge[piece];
    if (!degree)
        return 0;
    uint64_t bits = random_next(&annealer->random);
    uint32_t neighbour =
        pieces->edges[pieces->first_edge[piece] + ((bits & 0xffff) * degree >> 16)].to;
    struct anneal_slot *slots = annealer->slots.items, *from = &slots[annealer->slot_of[piece]],
                       *beside = &slots[annealer->slot_of[neighbour]];
    bool to_host = beside->count_in_host > 1 && bits >> 48 & 3;
    struct anneal_slot *to = &slots[(to_host ? beside->first_in_host : beside->first_in_rack) +
                                    ((bits >> 16 & 0xffffff) * (to_host ? beside->count_in_host
                                                                        : beside->count_in_rack) >>
                                     24)];
    uint64_t old_code = annealer->code[piece], new_code = annealer->host_code[to->host];
    if (old_code == new_code || (old_code ^ new_code) & annealer->fixed_bits)
        return 0;
    float change = change_for(annealer, piece, new_code, to->piece);
    if (to->piece != NO_PIECE)
        change += change_for(annealer, to->piece, old_code, piece);
    // The leading zeros of random bits stand in for a logarithm, whose last digits differ by
    // machine.
    if (change > temperature * (float)(__builtin_clzll(bits | 1) + (bits >> 40 & 0xff) / 256.0))
        return 0;

    uint32_t partner = from->piece = to->piece;
    to->piece = piece;
    annealer->slot_of[piece] = (uint32_t)(to - slots);
    annealer->code[piece] = new_code;
    if (partner != NO_PIECE) {
        annealer->slot_of[partner] = (uint32_t)(from - slots);
        annealer->code[partner] = old_code;
    }
    return change;
}

// Equal tiles of a mesh, each on a host of its own, gain little, and only in unequal racks.
static uint64_t most_moves(const struct mapping *mapping)
{
    const struct subtree *subtree = mapping->subtree;
    const struct pieces *pieces = subtree->pieces;
    const struct subtree_node *hosts = subtree->at[subtree->host_depth].items,
                              *racks = subtree->at[subtree->host_depth - 1].items;
    bool ragged = !pieces->grids.count || !pieces->are_tiles, unequal = false;
    LIST_EACH (host, &subtree->at[subtree->host_depth])
        ragged |= host->slots > 1;
    for (uint32_t piece = 1; piece < pieces->count && pieces->count <= FEW_TILES; piece++)
        unequal |= racks[hosts[mapping->host_of[piece]].parent].slots !=
                   racks[hosts[mapping->host_of[0]].parent].slots;
    return ragged ? MOST_MOVES : unequal ? TILE_MOVES : 0;
}

bool anneal(struct mapping *mapping)
{
    const struct pieces *pieces = mapping->subtree->pieces;
    uint64_t moves =
        MIN((uint64_t)MOVES_PER_RANK * pieces->count * pieces->size, most_moves(mapping));
    if (mapping->cost <= 0 || pieces->is_ring || !moves)
        return false;
    struct arena scratch = {0};
    struct annealer annealer = {pieces, .code = NEW_ARRAY(&scratch, uint64_t, pieces->count),
                                .slot_of = NEW_ARRAY(&scratch, uint32_t, pieces->count)};
    double change = 0, best = -1e-6 * mapping->cost, hottest = 0.3 * mapping->cost / pieces->count;
    bool improved = false;
    if (encode_hosts(&scratch, &annealer, mapping->subtree)) {
        make_slots(&scratch, &annealer, mapping->subtree, mapping->host_of);
        uint32_t passes = MAX((uint32_t)moves / STAGES / pieces->count, 1); // in each stage
        for (uint32_t left = STAGES * passes; left-- > 0;) {
            uint32_t stage = left / passes;
            for (uint32_t piece = 0; piece < pieces->count; piece++)
                change += try_move(&annealer, piece, (float)(hottest * stage / STAGES));
            for (uint32_t piece = 0; piece < pieces->count && change < best; piece++)
                mapping->host_of[piece] = annealer.slots.items[annealer.slot_of[piece]].host;
            improved |= change < best;
            best = MIN(best, change);
        }
    }
    arena_free(&scratch);
    return improved;
}
