#include "tests/support/scene.h"

#include "engine/score/cost.h"

enum { GPUS = 8, RACKS_IN_POD = 16 };

struct scene *scene_new(struct arena *arena, uint32_t hosts, uint32_t rack_size)
{
    struct gpu_set *gpus = gpu_set_new(arena, GPUS);
    for (uint32_t i = 0; i < GPUS; i++)
        gpus->gpus[i].model = "H100";
    gpus->nvlink_all = true;
    gpu_set_finish(gpus);

    struct cluster *cluster = cluster_new(arena);
    uint32_t kind = cluster_add_kind(arena, cluster, host_kind_plain(arena, gpus));
    if (rack_size) {
        LIST_ADD(arena, &cluster->levels, "pod");
        LIST_ADD(arena, &cluster->levels, "rack");
    }
    for (uint32_t host = 0, domain = ROOT_DOMAIN; host < hosts; host++) {
        if (rack_size && host % rack_size == 0) {
            uint32_t rack = host / rack_size;
            const char *path[] = {text_format(arena, "p%u", rack / RACKS_IN_POD),
                                  text_format(arena, "r%u", rack % RACKS_IN_POD)};
            domain = cluster_add_domain(arena, cluster, path);
        }
        cluster_add_host(arena, cluster,
                         (struct host){text_format(arena, "n%u", host), kind, domain});
    }

    struct scene *scene = NEW(arena, struct scene);
    *scene = (struct scene){.arena = arena,
                            .cluster = cluster,
                            .request.name = "demo",
                            .placement.id = 7,
                            .others = usage_new(arena, cluster)};
    return scene;
}

struct job *scene_add_job(struct scene *scene, const char *name, uint32_t replicas, uint32_t ranks)
{
    struct job job = job_plain(scene->arena, name, ranks, 1);
    job.replicas = replicas;
    LIST_ADD(scene->arena, &scene->request.jobs, job);
    return &scene->request.jobs.items[scene->request.jobs.count - 1];
}

struct plan *scene_place(struct scene *scene)
{
    struct plan *plan = &scene->placement.plan;
    *plan = plan_new(scene->arena, &scene->request, scene->cluster);
    uint32_t next = 0;
    for (size_t j = 0; j < scene->request.jobs.count; j++) {
        const struct job *job = &scene->request.jobs.items[j];
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++, next++)
            plan->jobs[j].devices[i] = (struct device){next / GPUS % scene->cluster->hosts.count,
                                                       next % GPUS, next % GPUS};
    }
    return plan;
}

void scene_report(struct scene *scene, const struct terminal *terminal, enum form form)
{
    scene->placement.plan.cost = cost_of_plan(&scene->placement.plan);
    scene->placement.results = plan_results(scene->arena, &scene->placement.plan);
    const struct placement_view view = {.placement = &scene->placement, .others = scene->others};
    report_placement(terminal, form, &view);
}
