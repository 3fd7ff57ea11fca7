// A job together with the jobs colocated with it: one set of ranks to place, once per replica.
#pragma once

#include "engine/solver/blocks.h"

// Up to this size an all-to-all group's neighbours are exact, and past it they are a sample.
enum { EXACT_GROUP_SIZE = 16 };

struct neighbour {
    uint32_t rank;
    double weight; // what a unit of distance between the two costs
};

struct crew_mesh {
    const struct mesh *mesh;
    const uint32_t *position_of; // for each rank; NULL if that is the rank
    uint32_t strides[MAX_DIMENSIONS];
};

// Ranks that must share a domain: a crew's blocks of one scope, or whole replicas tied by `near`
// or by the request's `within`. Each such set has a bond in the state.
struct binding {
    uint32_t scope;
    const struct partition *partition; // NULL for a tie
    uint32_t ranks, replicas;          // it covers those below these numbers
    size_t first_bond;
    uint32_t bonds_per_replica;
    bool exclusive;      // no two of a tie's bonds can share a GPU
    uint64_t least_gpus; // that a tie's members need at least
};

struct crew {
    LIST(uint32_t) jobs;   // the owner, which has every rank, and then its guests
    LIST(uint32_t) ruling; // the owner, and those guests that have a say in the host or device
    uint32_t owner, replicas, ranks;
    bool any_cpu, any_gpu, shares_gpus;
    bool alike; // every task of every replica has the same class
    enum nvlink_reading reading;
    struct blocks blocks;
    LIST(struct binding) bindings;

    LIST(struct crew_mesh) meshes;
    double traffic;               // the weight of all of one replica's pairs
    double rounding;              // the most that rounding down takes off one replica's cost
    struct neighbour *neighbours; // filled by crew_neighbours

    uint32_t crowding; // the replicas that a domain has had to take so far, under an eased `spread`
    struct shape *shapes; // the layout's cache
};

struct crews {
    LIST_FIELDS(struct crew);
    uint32_t *crew_of_job;
    size_t bond_count;
};

struct crews crews_new(struct arena *arena, const struct problem *problem, const struct plan *plan);

// The fewest GPUs that some replicas can do with is the sum of these two.
struct gpu_need {
    uint64_t whole, shared;
};

void gpu_need_add(struct gpu_need *need, const struct crew *crew, uint32_t ranks,
                  uint32_t replicas);

static inline uint32_t crew_mesh_position(const struct crew_mesh *mesh, uint32_t rank)
{
    return mesh->position_of         ? mesh->position_of[rank]
           : rank < mesh->mesh->size ? rank
                                     : NOT_IN_MESH;
}

// Lists in `crew->neighbours` whom a rank talks to, perhaps more than once, and returns the count.
uint32_t crew_neighbours(const struct crew *crew, uint32_t rank);
// Whether all of a replica's tasks have the same class.
bool crew_replica_is_uniform(const struct crew *crew, const struct problem *problem,
                             uint32_t replica);

static inline bool binding_covers(const struct binding *binding, uint32_t replica, uint32_t rank)
{
    return replica < binding->replicas && rank < binding->ranks;
}
