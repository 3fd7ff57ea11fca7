#include "engine/solver/find/tiling/pieces.h"

#include <string.h>

enum { MOST_GRIDS = 3 };

static void gather_ranks(struct arena *arena, struct pieces *pieces, uint32_t ranks,
                         uint32_t *piece_of, uint32_t *spare)
{
    for (uint32_t rank = 0; rank < ranks; rank++) {
        if (!spare[piece_of[rank]])
            spare[piece_of[rank]] = ++pieces->count;
        piece_of[rank] = spare[piece_of[rank]] - 1;
    }
    pieces->first_rank = NEW_ARRAY(arena, uint32_t, pieces->count + 1);
    pieces->ranks = NEW_ARRAY(arena, uint32_t, ranks);
    for (uint32_t rank = 0; rank < ranks; rank++)
        pieces->first_rank[piece_of[rank] + 1]++;
    for (uint32_t piece = 0; piece < pieces->count; piece++) {
        pieces->size = MAX(pieces->size, pieces->first_rank[piece + 1]);
        pieces->first_rank[piece + 1] += pieces->first_rank[piece];
        spare[piece] = pieces->first_rank[piece];
    }
    for (uint32_t rank = 0; rank < ranks; rank++)
        pieces->ranks[spare[piece_of[rank]]++] = rank;
}

static void gather_edges(struct arena *arena, struct pieces *pieces, const struct traffic *traffic,
                         const uint32_t *piece_of, uint32_t *edge_to)
{
    LIST(struct piece_edge) edges = {0};
    memset(edge_to, 0, pieces->count * sizeof *edge_to); // each counts from 1
    pieces->first_edge = NEW_ARRAY(arena, uint32_t, pieces->count + 1);
    for (uint32_t piece = 0; piece < pieces->count; piece++) {
        for (uint32_t i = pieces->first_rank[piece]; i < pieces->first_rank[piece + 1]; i++) {
            struct neighbours neighbours = traffic_neighbours(traffic, pieces->ranks[i]);
            LIST_EACH (neighbour, &neighbours) {
                uint32_t other = piece_of[neighbour->rank];
                if (other == piece)
                    continue;
                if (edge_to[other] <= pieces->first_edge[piece]) {
                    LIST_ADD(arena, &edges, (struct piece_edge){other, 0});
                    edge_to[other] = (uint32_t)edges.count;
                }
                edges.items[edge_to[other] - 1].weight += (float)neighbour->weight;
            }
        }
        pieces->first_edge[piece + 1] = (uint32_t)edges.count;
    }
    pieces->edges = edges.items;
}

bool mesh_is_grid(const struct mesh *mesh, uint32_t ranks)
{
    uint32_t long_axes = 0;
    for (uint32_t a = 0; a < mesh->axis_count; a++)
        long_axes += mesh->axes[a].size > 1;
    return mesh->size == ranks && (long_axes > 1 || mesh->ids);
}

static void find_leaders(struct arena *arena, struct pieces *pieces, const struct blocks *blocks,
                         uint32_t levels, const uint32_t *piece_of)
{
    pieces->unit[levels + 1] = 1;
    for (uint32_t depth = levels; depth > 0; depth--) {
        pieces->unit[depth] = pieces->unit[depth + 1];
        pieces->leader[depth] = pieces->leader[depth + 1];
        const struct partition *partition = blocks_at(blocks, depth);
        if (!partition || partition->size <= pieces->size)
            continue;
        uint32_t *leader = NEW_ARRAY(arena, uint32_t, pieces->count),
                 *first = NEW_ARRAY(arena, uint32_t, partition->count);
        for (uint32_t rank = pieces->first_rank[pieces->count]; rank-- > 0;)
            first[partition->block_of[rank]] = piece_of[rank];
        for (uint32_t piece = 0; piece < pieces->count; piece++)
            leader[piece] = first[partition->block_of[pieces->ranks[pieces->first_rank[piece]]]];
        pieces->unit[depth] = pieces->count / partition->count;
        pieces->leader[depth] = leader;
    }
    pieces->unit[0] = pieces->unit[1];
}

static void classify(struct pieces *pieces)
{
    pieces->is_ring = pieces->are_tiles = true;
    double first_traffic = 0;
    for (uint32_t piece = 0; piece < pieces->count; piece++) {
        double traffic = 0;
        for (uint32_t e = pieces->first_edge[piece]; e < pieces->first_edge[piece + 1]; e++) {
            uint32_t apart = MAX(piece, pieces->edges[e].to) - MIN(piece, pieces->edges[e].to);
            pieces->is_ring &= (apart == 1 || apart == pieces->count - 1) &&
                               pieces->edges[e].weight == pieces->edges[0].weight;
            traffic += pieces->edges[e].weight;
        }
        first_traffic = piece ? first_traffic : traffic;
        pieces->are_tiles &= traffic <= first_traffic * 1.0001 && first_traffic <= traffic * 1.0001;
    }
}

struct pieces *pieces_new(struct arena *arena, const struct traffic *traffic,
                          const struct blocks *blocks, uint32_t levels, uint32_t *piece_of)
{
    struct arena scratch = {0};
    struct pieces *pieces = NEW(arena, struct pieces);
    uint32_t *spare = NEW_ARRAY(&scratch, uint32_t, traffic->ranks);
    gather_ranks(arena, pieces, traffic->ranks, piece_of, spare);
    gather_edges(arena, pieces, traffic, piece_of, spare);
    arena_free(&scratch);
    LIST_EACH (own, &traffic->meshes) {
        if (!mesh_is_grid(own->mesh, traffic->ranks) || pieces->grids.count == MOST_GRIDS)
            continue;
        uint32_t *corner = NEW_ARRAY(arena, uint32_t, pieces->count);
        for (uint32_t position = traffic->ranks; position-- > 0;)
            corner[piece_of[mesh_rank_at(own->mesh, position)]] = position;
        LIST_ADD(arena, &pieces->grids, (struct grid){own, corner});
    }
    find_leaders(arena, pieces, blocks, levels, piece_of);
    classify(pieces);
    return pieces;
}

double pieces_cut(const struct pieces *pieces, const uint32_t *order,
                  const struct segments *segments, uint32_t children, struct cut_meter *meter)
{
    // Labels only ever rise, so a piece outside this order has one below `first`.
    uint64_t first = meter->next_label + 1, *labels = meter->labels;
    meter->next_label += children;
    uint32_t count = 0;
    LIST_EACH (segment, segments)
        for (uint32_t i = 0; i < segment->count; i++)
            labels[order[count++]] = first + segment->child;

    double cut = 0;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t own = labels[order[i]];
        for (uint32_t e = pieces->first_edge[order[i]]; e < pieces->first_edge[order[i] + 1]; e++)
            cut += labels[pieces->edges[e].to] > own ? pieces->edges[e].weight : 0;
    }
    return cut;
}
