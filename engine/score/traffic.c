#include "engine/score/traffic.h"

#include "engine/score/distance.h"

// A sample has two neighbours for each power of 2 below the group's size.
enum { MOST_SAMPLED = 64 };

static void add_mesh(struct arena *arena, struct traffic *traffic, const struct mesh *mesh)
{
    struct traffic_mesh own = {.mesh = mesh};
    if (mesh->ids) {
        uint32_t *position_of = NEW_ARRAY(arena, uint32_t, traffic->ranks);
        for (uint32_t rank = 0; rank < traffic->ranks; rank++)
            position_of[rank] = NOT_IN_MESH;
        for (uint32_t position = 0; position < mesh->size; position++)
            position_of[mesh->ids[position]] = position;
        own.position_of = position_of;
    }
    for (uint32_t a = 0; a < mesh->axis_count; a++) {
        const struct axis *axis = &mesh->axes[a];
        struct mesh_groups groups = mesh_groups(mesh, a);
        own.strides[a] = groups.stride;
        traffic->total +=
            (double)axis->traffic * groups.count * (axis->size > 2 ? axis->size : axis->size - 1);
        if (axis_talks_to_all(axis) && 2 * axis->traffic % (axis->size - 1))
            traffic->rounding += (double)groups.count * (axis->size - 2) / (axis->size - 1);
        if (axis->size > 1 && (!traffic->heaviest || axis->traffic >= traffic->heaviest->traffic))
            traffic->heaviest = axis;
        for (int i = 0; i < (axis_talks_to_all(axis) ? MOST_SAMPLED : 2); i++)
            LIST_ADD(arena, &traffic->buffer, (struct neighbour){0});
    }
    LIST_ADD(arena, &traffic->meshes, own);
}

void traffic_add_job(struct arena *arena, struct traffic *traffic, const struct job *job)
{
    LIST_EACH (mesh, &job->meshes)
        add_mesh(arena, traffic, mesh);
}

// A rank's place in its group along one axis.
struct group_member {
    const struct mesh *mesh;
    uint32_t first_position, index, length, stride;
};

static struct neighbour ahead(const struct group_member *member, uint32_t steps, double weight)
{
    uint32_t index = member->index + steps;
    index -= index >= member->length ? member->length : 0;
    return (struct neighbour){
        mesh_rank_at(member->mesh, member->first_position + index * member->stride), weight};
}

static struct neighbour *list_all_to_all(const struct group_member *member, double traffic,
                                         struct neighbour *next)
{
    double weight = 2 * traffic / (member->length - 1);
    if (member->length <= EXACT_GROUP_SIZE) {
        for (uint32_t steps = 1; steps < member->length; steps++)
            *next++ = ahead(member, steps, weight);
        return next;
    }
    // The member 2^k steps away stands for all those from there to twice as far.
    double left = (member->length - 1) / 2.0;
    for (uint32_t steps = 1; left > 0; steps *= 2) {
        double stands_for = MIN(steps, left);
        *next++ = ahead(member, steps, weight * stands_for);
        *next++ = ahead(member, member->length - steps, weight * stands_for);
        left -= stands_for;
    }
    return next;
}

struct neighbours traffic_neighbours(const struct traffic *traffic, uint32_t rank)
{
    struct neighbour *next = traffic->buffer.items;
    LIST_EACH (own, &traffic->meshes) {
        uint32_t position = traffic_mesh_position(own, rank), rest = position;
        for (uint32_t a = own->mesh->axis_count; a-- > 0 && position != NOT_IN_MESH;) {
            const struct axis *axis = &own->mesh->axes[a];
            uint32_t index = rest % axis->size;
            rest /= axis->size;
            if (axis->size == 1 || !axis->traffic)
                continue;
            struct group_member member = {own->mesh, position - index * own->strides[a], index,
                                          axis->size, own->strides[a]};
            if (axis_talks_to_all(axis)) {
                next = list_all_to_all(&member, (double)axis->traffic, next);
                continue;
            }
            *next++ = ahead(&member, 1, (double)axis->traffic);
            if (axis->size > 2)
                *next++ = ahead(&member, axis->size - 1, (double)axis->traffic);
        }
    }
    return (struct neighbours){traffic->buffer.items, (uint32_t)(next - traffic->buffer.items)};
}

double neighbours_weight(struct neighbours neighbours, uint32_t rank)
{
    double weight = 0;
    LIST_EACH (neighbour, &neighbours)
        weight += neighbour->rank == rank ? neighbour->weight : 0;
    return weight;
}

double neighbours_cost(struct neighbours neighbours, const struct cluster *cluster,
                       const struct device *devices, struct device from)
{
    double cost = 0;
    LIST_EACH (neighbour, &neighbours)
        if (devices[neighbour->rank].host != NO_HOST)
            cost += neighbour->weight *
                    (double)distance_between(cluster, from, devices[neighbour->rank]);
    return cost;
}
