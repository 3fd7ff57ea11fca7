// A plan in the making, and the one judge of whether a rank may take a device. Every strategy
// places ranks through here, so none of them can produce an invalid plan.
#pragma once

#include "engine/solver/crew.h"
#include "engine/solver/tally.h"
#include "engine/solver/tree.h"

#define NO_DEVICE ((struct device){NO_HOST, NO_GPU, 0})

// One rank of one replica.
struct seat {
    struct crew *crew;
    uint32_t replica, rank;
};

struct seats {
    LIST_FIELDS(struct seat);
};

// The first rank of a binding to be placed fixes the domain for the others.
struct bond {
    uint32_t placed, domain;
    struct device anchor;
};

struct state {
    struct arena *arena;
    const struct problem *problem;
    const struct cluster *cluster;
    struct usage *usage;
    struct packer *room;
    struct plan plan; // only owners' devices are kept up; NO_DEVICE while unplaced
    struct crews crews;
    struct tree tree;
    struct bond *bonds;
    struct tally tally;
    uint32_t *open_in_host, *open_in_domain; // usable GPUs that are not full
    uint32_t largest_host, largest_island;   // in usable GPUs
    // While set, every task counts as this class. What is placed meanwhile is only a sketch.
    const struct task_class *pretended_class;
    uint32_t spread_limit; // a tighter one than the owner's own, while a strategy prefers that
    // The last question of whether a GPU suits a crew, and its answer.
    const struct crew *asked_crew;
    const char *asked_model;
    bool asked_has_memory, model_suits;
    struct seating_memo *seating_memo;
    uint64_t work; // devices and hosts looked at, which budgets count in place of time
};

struct state *state_new(struct arena *arena, const struct problem *problem, struct usage *usage,
                        struct packer *room);

static inline struct device *state_device(const struct state *state, struct seat seat)
{
    return &state->plan.jobs[seat.crew->owner]
                .devices[(size_t)seat.replica * seat.crew->ranks + seat.rank];
}

static inline bool state_is_placed(const struct state *state, struct seat seat)
{
    return state_device(state, seat)->host != NO_HOST;
}

static inline const struct task_class *state_class(const struct state *state, struct seat seat,
                                                   uint32_t job)
{
    return state->pretended_class ? state->pretended_class
                                  : problem_class(state->problem, job, seat.replica, seat.rank);
}

static inline bool state_on_cpu(const struct state *state, struct seat seat)
{
    return state_class(state, seat, seat.crew->owner)->on_cpu;
}

static inline struct gpu_list state_usable(const struct state *state, uint32_t host)
{
    return state->problem->usable[state->cluster->hosts.items[host].kind];
}

static inline struct device state_gpu(const struct state *state, uint32_t host, uint32_t logical)
{
    return (struct device){host, state_usable(state, host).physical[logical], (uint16_t)logical};
}

static inline struct device state_cpu(uint32_t host)
{
    return (struct device){host, NO_GPU, 0};
}

static inline struct bond *state_bond(const struct state *state, const struct binding *binding,
                                      struct seat seat)
{
    uint32_t block = binding->partition ? binding->partition->block_of[seat.rank] : 0;
    return &state->bonds[binding->first_bond + (size_t)seat.replica * binding->bonds_per_replica +
                         block];
}

bool state_fits(struct state *state, struct seat seat, struct device device);
// The device must fit.
void state_place(struct state *state, struct seat seat, struct device device);
// Does nothing to a seat that is not placed.
void state_unplace(struct state *state, struct seat seat);
// Places all of a replica, or none of it if some device does not fit.
bool state_place_replica(struct state *state, struct crew *crew, uint32_t replica,
                         const struct device *devices);
void state_unplace_replica(struct state *state, struct crew *crew, uint32_t replica);
// Leaves the usage as it was found.
void state_clear(struct state *state);

// The hosts that the seat's bonds leave it.
struct region state_region(const struct state *state, struct seat seat);
// Of a replica that is placed, with its guests.
uint64_t state_replica_cost(const struct state *state, const struct crew *crew, uint32_t replica);

// The same model and memory, equally taken.
bool state_gpus_alike(const struct state *state, struct device a, struct device b);
// Of one kind under one switch, with their CPUs, memory and GPUs equally taken.
bool state_hosts_alike(const struct state *state, uint32_t a, uint32_t b);

// Asks hosts how many more ranks like `seat` they could take, bonds aside.
struct inquiry {
    struct seat seat;
    uint32_t per_host, per_island; // ranks come in groups of these sizes
    uint32_t replicas;             // that may share a GPU
    // The answer for the last kind of host that had all its GPUs free.
    const struct host_kind *untouched_kind;
    uint32_t untouched_ranks, untouched_linked;
};

struct capacity {
    uint32_t ranks;
    uint32_t linked; // the most of them that NVLink could join
};

// For one replica, in the groups that `blocks` require.
struct inquiry state_inquiry(const struct state *state, struct seat seat,
                             const struct blocks *blocks);
struct capacity state_capacity(struct state *state, struct inquiry *inquiry, uint32_t host);
