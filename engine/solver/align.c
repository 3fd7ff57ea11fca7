#include "engine/solver/align.h"

#include "engine/score/distance.h"
#include "engine/solver/search.h"

static const struct task_class *class_of(const struct state *state, const struct former *sketch,
                                         uint32_t rank)
{
    return state_class(state, (struct seat){sketch->crew, sketch->replica, rank},
                       sketch->crew->owner);
}

uint32_t align_anchor_rank(const struct state *state, struct crew *crew, uint32_t replica)
{
    struct seat seat = {crew, replica, 0};
    while (seat.rank < crew->ranks &&
           (!search_is_special(state, seat) || state_class(state, seat, crew->owner)->hosts.all))
        seat.rank++;
    return seat.rank;
}

// Shifts every axis so that the rank at position `from` gets the device of the one at `to`.
static void rotate(struct former *sketch, uint32_t from, uint32_t to)
{
    struct arena scratch = {0};
    const struct crew_mesh *own = sketch->crew->meshes.items;
    const struct device *before = COPY_ARRAY(&scratch, sketch->devices, sketch->crew->ranks);
    for (uint32_t position = 0; position < own->mesh->size; position++) {
        uint32_t source = 0;
        for (uint32_t a = 0; a < own->mesh->axis_count; a++) {
            uint32_t size = own->mesh->axes[a].size, stride = own->strides[a];
            source +=
                (position / stride % size + to / stride % size + size - from / stride % size) %
                size * stride;
        }
        sketch->devices[mesh_rank_at(own->mesh, position)] =
            before[mesh_rank_at(own->mesh, source)];
    }
    arena_free(&scratch);
}

static void rotate_to_home(const struct state *state, struct former *sketch, uint32_t home)
{
    const struct crew *crew = sketch->crew;
    uint32_t anchor = align_anchor_rank(state, sketch->crew, sketch->replica), target = anchor;
    if (anchor == crew->ranks || crew->meshes.count > 1)
        return;
    int32_t pin = class_of(state, sketch, anchor)->pinned_id,
            logical = pin == ANY_GPU ? sketch->devices[anchor].logical : pin;
    uint32_t per_task = state->problem->request->jobs.items[crew->owner].devices_per_task;
    uint64_t least = UINT64_MAX;
    for (uint32_t rank = anchor % per_task; rank < crew->ranks; rank += per_task) {
        struct device device = sketch->devices[rank];
        uint64_t misfit =
            2 * cluster_distance(state->cluster, state_cpu(device.host), state_cpu(home)) +
            (device.logical != logical);
        target = misfit < least ? rank : target;
        least = MIN(least, misfit);
    }
    rotate(sketch, crew_mesh_position(crew->meshes.items, anchor),
           crew_mesh_position(crew->meshes.items, target));
}

// Each host of the sketch becomes `real[host]`, and is `settled` once a special rank relies on
// that.
static void trade_hosts(const struct state *state, struct former *sketch)
{
    struct arena scratch = {0};
    size_t hosts = state->cluster->hosts.count;
    uint32_t *real = NEW_ARRAY(&scratch, uint32_t, hosts),
             *sketched = NEW_ARRAY(&scratch, uint32_t, hosts);
    bool *settled = NEW_ARRAY(&scratch, bool, hosts);
    for (uint32_t host = 0; host < hosts; host++)
        real[host] = sketched[host] = host;
    for (uint32_t rank = 0; rank < sketch->crew->ranks; rank++) {
        const struct host_set *allowed = &class_of(state, sketch, rank)->hosts;
        uint32_t own = sketch->devices[rank].host;
        if (allowed->all || settled[own] ||
            !search_is_special(state, (struct seat){sketch->crew, sketch->replica, rank}))
            continue;
        for (uint32_t i = 0; i < allowed->count && !host_set_has(allowed, real[own]); i++) {
            uint32_t wanted = allowed->hosts[i], other = sketched[wanted];
            if (settled[other] || state->open_in_host[wanted] < state->open_in_host[real[own]])
                continue;
            sketched[real[other] = real[own]] = other;
            sketched[real[own] = wanted] = own;
        }
        settled[own] = true;
    }
    for (uint32_t rank = 0; rank < sketch->crew->ranks; rank++)
        sketch->devices[rank].host = real[sketch->devices[rank].host];
    arena_free(&scratch);
}

static struct tally_key key_of(struct device device)
{
    return (struct tally_key){.job = device.host, .where = device.logical};
}

static void trade_gpus(const struct state *state, struct former *sketch)
{
    struct arena scratch = {0};
    struct tally users = {0}; // each GPU's rank, from 1
    for (uint32_t rank = 0; rank < sketch->crew->ranks; rank++)
        tally_set(&scratch, &users, key_of(sketch->devices[rank]), rank + 1);
    for (uint32_t rank = 0; rank < sketch->crew->ranks; rank++) {
        int32_t pin = class_of(state, sketch, rank)->pinned_id;
        struct device own = sketch->devices[rank], wanted = {own.host, own.physical, (uint16_t)pin};
        if (pin == ANY_GPU || pin >= MAX_GPUS)
            continue;
        uint32_t user = tally_get(&users, key_of(wanted));
        if (user)
            sketch->devices[user - 1] = own;
        sketch->devices[rank] = wanted;
        tally_set(&scratch, &users, key_of(own), user);
        tally_set(&scratch, &users, key_of(wanted), rank + 1);
    }
    arena_free(&scratch);
}

void align_sketch(const struct state *state, struct former *sketch, uint32_t home)
{
    rotate_to_home(state, sketch, home);
    trade_hosts(state, sketch);
    trade_gpus(state, sketch);
    for (uint32_t rank = 0; rank < sketch->crew->ranks; rank++) {
        struct device device = sketch->devices[rank];
        sketch->homes[rank] = device.host;
        sketch->mates[rank] = device.host + 1;
        if (device.physical != NO_GPU)
            sketch->devices[rank] = device.logical < state_usable(state, device.host).count
                                        ? state_gpu(state, device.host, device.logical)
                                        : NO_DEVICE;
    }
}
