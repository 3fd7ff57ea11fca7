#include "engine/solver/former.h"

#include <string.h>

static struct former former_new(struct arena *arena, struct crew *crew, uint32_t replica)
{
    struct former former = {crew, replica, NEW_ARRAY(arena, struct device, crew->ranks),
                            NEW_ARRAY(arena, uint32_t, crew->ranks),
                            NEW_ARRAY(arena, uint32_t, crew->ranks)};
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        former.devices[rank] = NO_DEVICE;
        former.homes[rank] = NO_HOST;
    }
    return former;
}

static struct device with_logical_id(const struct state *state, struct device device)
{
    if (device.host == NO_HOST || device.physical == NO_GPU)
        return device;
    struct gpu_list usable = state_usable(state, device.host);
    for (device.logical = 0; device.logical < usable.count; device.logical++)
        if (usable.physical[device.logical] == device.physical)
            return device;
    return NO_DEVICE;
}

static void read_replica(struct arena *arena, const struct state *state,
                         const struct device_ref *refs, uint32_t count, struct map *hosts,
                         struct former *former)
{
    for (uint32_t rank = 0; rank < count; rank++) {
        struct device_ref ref = refs[rank];
        bool same_host = rank && ref.host == refs[rank - 1].host;
        former->mates[rank] = same_host ? former->mates[rank - 1]
                                        : map_add(arena, hosts, ref.host, strlen(ref.host),
                                                  (uint32_t)hosts->count + 1);
        former->homes[rank] =
            same_host ? former->homes[rank - 1] : cluster_find_host(state->cluster, ref.host);
        struct device device = {former->homes[rank], (int16_t)ref.physical, 0};
        former->devices[rank] =
            with_logical_id(state, ref.uuid ? cluster_find_device(state->cluster, ref) : device);
    }
}

struct formers formers_of_rank_map(struct arena *arena, const struct state *state,
                                   const struct rank_map *rank_map)
{
    struct formers formers = {0};
    struct map names = {0}, hosts = {0};
    for (uint32_t i = 0; i < rank_map->count; i++)
        map_add(arena, &names, rank_map->items[i].name, strlen(rank_map->items[i].name), i);
    LIST_EACH (crew, &state->crews) {
        const char *name = state->problem->request->jobs.items[crew->owner].name;
        uint32_t index = map_find(&names, name, strlen(name));
        const struct rank_map_job *job = index == MAP_ABSENT ? NULL : &rank_map->items[index];
        for (uint32_t replica = 0; job && replica < MIN(job->replicas, crew->replicas); replica++) {
            struct former former = former_new(arena, crew, replica);
            read_replica(arena, state, job->devices + (size_t)replica * job->ranks,
                         MIN(job->ranks, crew->ranks), &hosts, &former);
            LIST_ADD(arena, &formers, former);
        }
    }
    return formers;
}

struct former former_of_state(struct arena *arena, const struct state *state, struct crew *crew,
                              uint32_t replica)
{
    struct former former = former_new(arena, crew, replica);
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        former.devices[rank] = *state_device(state, (struct seat){crew, replica, rank});
        former.homes[rank] = former.devices[rank].host;
        former.mates[rank] = former.homes[rank] + 1;
    }
    return former;
}

static void keep_plurality(const struct state *state, const struct partition *partition,
                           struct device *devices, uint32_t ranks)
{
    struct arena scratch = {0};
    uint32_t *winner = NEW_ARRAY(&scratch, uint32_t, partition->count),
             *votes = NEW_ARRAY(&scratch, uint32_t, partition->count);
    bool contested = false;
    for (uint32_t rank = 0; rank < ranks && !contested; rank++) {
        uint32_t block = partition->block_of[rank];
        if (devices[rank].host == NO_HOST)
            continue;
        uint32_t domain = scope_domain(state->cluster, partition->scope, devices[rank]) + 1;
        contested = winner[block] && winner[block] != domain;
        winner[block] = domain;
    }
    struct tally tally = {0};
    for (uint32_t rank = 0; rank < ranks && contested; rank++) {
        if (devices[rank].host == NO_HOST)
            continue;
        uint32_t block = partition->block_of[rank],
                 domain = scope_domain(state->cluster, partition->scope, devices[rank]);
        uint32_t count =
            tally_add(&scratch, &tally, (struct tally_key){.job = block, .where = domain}, 1);
        winner[block] = count > votes[block] ? domain : winner[block];
        votes[block] = MAX(votes[block], count);
    }
    for (uint32_t rank = 0; rank < ranks && contested; rank++)
        if (devices[rank].host != NO_HOST &&
            scope_domain(state->cluster, partition->scope, devices[rank]) !=
                winner[partition->block_of[rank]])
            devices[rank] = NO_DEVICE;
    arena_free(&scratch);
}

struct device *former_consistent_devices(struct arena *arena, const struct state *state,
                                         const struct former *former)
{
    struct device *devices = COPY_ARRAY(arena, former->devices, former->crew->ranks);
    LIST_EACH (partition, &former->crew->blocks)
        keep_plurality(state, partition, devices, former->crew->ranks);
    return devices;
}
