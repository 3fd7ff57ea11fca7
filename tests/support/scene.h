// Placements made by hand, for testing how they are shown.
#pragma once

#include "report/placement.h"

struct scene {
    struct arena *arena;
    struct cluster *cluster;
    struct request request;
    struct placement placement;
    struct usage *others;
};

// Placement 7, "demo", on hosts n0, n1... of eight NVLinked H100s. A rack has `rack_size` hosts and
// a pod 16 racks; with a size of 0 there are no levels.
struct scene *scene_new(struct arena *arena, uint32_t hosts, uint32_t rack_size);
struct job *scene_add_job(struct scene *scene, const char *name, uint32_t replicas, uint32_t ranks);
// Once the jobs are added: lays their ranks on the GPUs in order, starting again if they run out.
struct plan *scene_place(struct scene *scene);
// Works out the cost, and writes the placement.
void scene_report(struct scene *scene, const struct terminal *terminal, enum form form);
