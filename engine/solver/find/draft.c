#include "engine/solver/find/draft.h"

#include "base/sets.h"
#include "base/sort.h"
#include "engine/score/distance.h"

static bool is_confined(const struct state *state, struct rank_ref ref)
{
    return !state_class(state, ref)->hosts.all && state_is_special(state, ref);
}

// Its rank is the number of ranks if there is none.
static struct rank_ref first_confined(const struct state *state, struct rank_ref ref)
{
    while (ref.rank < ref.group->ranks && !is_confined(state, ref))
        ref.rank++;
    return ref;
}

uint32_t draft_home(const struct state *state, struct rank_ref replica)
{
    struct rank_ref anchor = first_confined(state, replica);
    if (anchor.rank == replica.group->ranks)
        return NO_HOST;
    if (state_is_placed(state, anchor))
        return state_device(state, anchor)->host;
    const struct host_set *allowed = &state_class(state, anchor)->hosts;
    uint32_t home = allowed->hosts[0];
    for (uint32_t i = 1; i < allowed->count; i++)
        if (state->open_in_host[allowed->hosts[i]] > state->open_in_host[home])
            home = allowed->hosts[i];
    return home;
}

// Shifts every axis so that rank `from` gets the device of rank `to`.
static void rotate(struct arena *arena, struct previous_devices *draft, uint32_t from, uint32_t to)
{
    const struct traffic_mesh *own = draft->replica.group->traffic.meshes.items;
    const struct device *before = COPY_ARRAY(arena, draft->devices, draft->replica.group->ranks);
    from = traffic_mesh_position(own, from);
    to = traffic_mesh_position(own, to);
    for (uint32_t position = 0; position < own->mesh->size; position++) {
        uint32_t source = 0;
        for (uint32_t a = 0; a < own->mesh->axis_count; a++) {
            uint32_t size = own->mesh->axes[a].size, stride = own->strides[a];
            uint32_t shift = to / stride % size + size - from / stride % size;
            source += (position / stride + shift) % size * stride;
        }
        draft->devices[mesh_rank_at(own->mesh, position)] = before[mesh_rank_at(own->mesh, source)];
    }
}

// The rank whose device the anchor should get: the nearest to home, and then on the right GPU.
static uint32_t rank_nearest_home(const struct state *state, const struct previous_devices *draft,
                                  struct rank_ref anchor, uint32_t home)
{
    int32_t pin = state_class(state, anchor)->pinned_id,
            logical = pin == ANY_GPU ? draft->devices[anchor.rank].logical : pin;
    uint32_t per_task = state_job(state, anchor.group->owner)->devices_per_task;
    uint32_t best = anchor.rank, least = UINT32_MAX;
    for (uint32_t rank = anchor.rank % per_task; rank < anchor.group->ranks; rank += per_task) {
        struct device device = draft->devices[rank];
        uint32_t misfit = 2 * hop_between(state->cluster, cpu_of(device.host), cpu_of(home)).tier +
                          (device.logical != logical);
        best = misfit < least ? rank : best;
        least = MIN(least, misfit);
    }
    return best;
}

// Each host of the draft becomes `real[host]`, and is `settled` once a special rank relies on that.
static const uint32_t *swap_hosts(struct arena *arena, const struct state *state,
                                  const struct previous_devices *draft)
{
    uint32_t hosts = (uint32_t)state->cluster->hosts.count;
    uint32_t *real = sets_new(arena, hosts), *drafted = sets_new(arena, hosts); // 0, 1, 2...
    bool *settled = NEW_ARRAY(arena, bool, hosts);
    for (struct rank_ref ref = draft->replica; ref.rank < ref.group->ranks; ref.rank++) {
        const struct host_set *allowed = &state_class(state, ref)->hosts;
        uint32_t own = draft->devices[ref.rank].host;
        if (settled[own] || !is_confined(state, ref))
            continue;
        for (uint32_t i = 0; i < allowed->count && !host_set_has(allowed, real[own]); i++) {
            uint32_t wanted = allowed->hosts[i], other = drafted[wanted];
            if (settled[other] || state->open_in_host[wanted] < state->open_in_host[real[own]])
                continue;
            drafted[real[other] = real[own]] = other;
            drafted[real[own] = wanted] = own;
        }
        settled[own] = true;
    }
    return real;
}

// Each pinned rank swaps GPUs with the rank that the draft has on its pin.
static void swap_gpus(struct arena *arena, const struct state *state,
                      struct previous_devices *draft)
{
    uint32_t ranks = draft->replica.group->ranks, *order = sets_new(arena, ranks);
    sort_items(order, ranks, draft->hosts);
    for (uint32_t i = 0, first = 0; i < ranks; i++) {
        struct device *own = &draft->devices[order[i]];
        int32_t pin = state_class(state, rank_in(draft->replica, order[i]))->pinned_id;
        first = draft->hosts[order[first]] == draft->hosts[order[i]] ? first : i;
        if (pin == ANY_GPU || pin >= MAX_GPUS)
            continue;
        for (uint32_t k = first; k < ranks && draft->hosts[order[k]] == draft->hosts[order[i]];
             k++) {
            if (draft->devices[order[k]].logical == pin) {
                draft->devices[order[k]].logical = own->logical;
                break;
            }
        }
        own->logical = (uint16_t)pin;
    }
}

void draft_adapt(const struct state *state, struct previous_devices *draft, uint32_t home)
{
    struct arena scratch = {0};
    const struct job_group *group = draft->replica.group;
    struct rank_ref anchor = first_confined(state, draft->replica);
    if (anchor.rank < group->ranks && group->traffic.meshes.count == 1)
        rotate(&scratch, draft, anchor.rank, rank_nearest_home(state, draft, anchor, home));
    const uint32_t *real = swap_hosts(&scratch, state, draft);
    for (uint32_t rank = 0; rank < group->ranks; rank++)
        draft->hosts[rank] = real[draft->devices[rank].host];
    swap_gpus(&scratch, state, draft);
    for (uint32_t rank = 0; rank < group->ranks; rank++) {
        struct device device = draft->devices[rank];
        uint32_t host = draft->hosts[rank];
        draft->devices[rank] = device.physical == NO_GPU ? cpu_of(host)
                               : device.logical < state_usable(state, host).count
                                   ? state_gpu(state, host, device.logical)
                                   : NO_DEVICE;
    }
    arena_free(&scratch);
}
