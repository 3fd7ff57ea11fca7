// The traffic of one replica as a graph: which ranks talk, and the weight of each pair. The cost is
// the sum of weight x distance over the pairs, apart from the rounding on all-to-all axes.
#pragma once

#include "engine/request.h"

// Up to this size an all-to-all group's neighbours are exact, and past it they are a sample.
enum { EXACT_GROUP_SIZE = 16 };

struct neighbour {
    uint32_t rank;
    double weight; // what a unit of distance between the two costs
};

// A rank may be listed more than once.
struct neighbours {
    struct neighbour *items;
    uint32_t count;
};

struct traffic_mesh {
    const struct mesh *mesh;
    const uint32_t *position_of; // for each rank; NULL if that is the rank
    uint32_t strides[MAX_DIMENSIONS];
};

// Set `ranks`, leave the rest zero, and add the jobs.
struct traffic {
    uint32_t ranks;
    LIST(struct traffic_mesh) meshes;
    double total;                  // the weight of all the pairs
    double rounding;               // the most that rounding down takes off the cost
    const struct axis *heaviest;   // of the axes longer than 1; NULL if there is none
    LIST(struct neighbour) buffer; // as long as the longest list of neighbours
};

// Adds the meshes of a job, or of one that is colocated with it.
void traffic_add_job(struct arena *arena, struct traffic *traffic, const struct job *job);
// The list is valid until the next call.
struct neighbours traffic_neighbours(const struct traffic *traffic, uint32_t rank);

static inline uint32_t traffic_mesh_position(const struct traffic_mesh *mesh, uint32_t rank)
{
    return mesh->position_of         ? mesh->position_of[rank]
           : rank < mesh->mesh->size ? rank
                                     : NOT_IN_MESH;
}

// 0 if the rank is not among them.
double neighbours_weight(struct neighbours neighbours, uint32_t rank);
// The cost of the traffic to them from a device. `devices` has the replica's devices by rank, and
// those whose host is NO_HOST are left out.
double neighbours_cost(struct neighbours neighbours, const struct cluster *cluster,
                       const struct device *devices, struct device from);
