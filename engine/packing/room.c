#include "engine/packing/room.h"

struct room {
    const struct usage *usage;
};

struct room *room_new(struct arena *arena, const struct usage *usage)
{
    struct room *room = NEW(arena, struct room);
    room->usage = usage;
    return room;
}

void room_learn(struct room *room, const struct demand *demand, uint32_t times)
{
    (void)room, (void)demand, (void)times;
}

void room_host_changed(struct room *room, uint32_t host)
{
    (void)room, (void)host;
}

// Squares make free capacity worth more where it lies together: on a GPU, an island and a host.
int64_t room_host_worth(struct room *room, uint32_t host)
{
    const struct host_kind *kind = cluster_kind(room->usage->cluster, host);
    int64_t in_island[MAX_GPUS] = {0}, in_host = 0, worth = 0;
    for (uint32_t i = 0; i < kind->visible.count; i++) {
        uint32_t physical = kind->visible.physical[i];
        struct gpu_use use = usage_gpu(room->usage, host, physical);
        int64_t left = use.block || use.share > WHOLE_GPU ? 0 : WHOLE_GPU - use.share;
        worth += left * left;
        in_island[kind->gpus->island[physical]] += left;
        in_host += left;
    }
    for (uint32_t i = 0; i < kind->gpus->count; i++)
        worth += in_island[i] * in_island[i];
    return worth + in_host * in_host;
}

enum room_answer room_place_task(struct room *room, const struct problem *problem,
                                 struct plan *plan)
{
    (void)room, (void)problem, (void)plan;
    return ROOM_DOES_NOT_APPLY;
}
