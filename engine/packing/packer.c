#include "engine/packing/packer.h"

#include "engine/packing/one_task.h"

// The mix is that of the latest sightings, which bounds the work and lets it follow a change.
enum { MAX_SIGHTINGS = 4096, JOBS_PER_OUTLOOK = 256 };

// All but the sightings is made when it is first needed.
struct packer {
    struct arena *arena;
    const struct usage *usage;
    struct sightings sightings; // a ring, once it is full
    size_t learnt, typed;       // sightings ever added, and ever given their types
    size_t outlook_due;         // when `learnt` reaches this, the outlook is out of date
    struct catalog catalog;
    struct outlook *outlook;
    struct shelves *shelves;
};

struct packer *packer_new(struct arena *arena, const struct usage *usage)
{
    struct packer *room = NEW(arena, struct packer);
    *room = (struct packer){.arena = arena, .usage = usage};
    return room;
}

void packer_learn(struct packer *room, const struct demand *demand, uint32_t times)
{
    if (!demand->gpus || !times)
        return;
    struct sighting sighting = {*demand, times, 0};
    if (room->sightings.count < MAX_SIGHTINGS)
        LIST_ADD(room->arena, &room->sightings, sighting);
    else
        room->sightings.items[room->learnt % MAX_SIGHTINGS] = sighting;
    room->learnt++;
}

void packer_host_changed(struct packer *room, uint32_t host)
{
    if (room->shelves)
        shelves_update(room->shelves, host);
}

static void update_outlook(struct packer *room)
{
    if (room->learnt < room->outlook_due)
        return;
    if (!room->outlook) {
        room->catalog = catalog_new(room->arena, room->usage->cluster);
        room->outlook = NEW(room->arena, struct outlook);
    }
    room->typed = MAX(room->typed, room->learnt - room->sightings.count);
    for (; room->typed < room->learnt; room->typed++) {
        struct sighting *seen = &room->sightings.items[room->typed % MAX_SIGHTINGS];
        seen->types = catalog_types(&room->catalog, &seen->demand.models, seen->demand.memory);
    }
    outlook_form(room->outlook, &room->sightings, &room->catalog, room->usage);
    if (room->shelves)
        shelves_reprice(room->shelves);

    // Forming it visits every host, so a large cluster, which also changes more slowly, waits
    // longer.
    size_t longest = MAX(JOBS_PER_OUTLOOK, room->usage->cluster->hosts.count / 8);
    room->outlook_due = room->learnt + 1 + MIN(room->learnt / 4, longest);
}

int64_t packer_host_worth(struct packer *room, uint32_t host)
{
    update_outlook(room);
    uint8_t holes[MAX_GPUS];
    const struct build *build = catalog_build(&room->catalog, host);
    struct stock stock = stock_of(room->outlook, build, room->usage, host, holes);
    return worth_rounded(stock_worth(&stock, room->outlook));
}

enum packer_answer packer_place_task(struct packer *room, const struct problem *problem,
                                     struct plan *plan)
{
    if (!one_task_applies(problem))
        return PACKER_DOES_NOT_APPLY;
    update_outlook(room);
    if (!room->shelves)
        room->shelves = shelves_new(room->arena, room->usage, &room->catalog, room->outlook);
    return one_task_place(room->shelves, problem, plan);
}
