#include "engine/request.h"

struct job job_plain(struct arena *arena, const char *name, uint32_t tasks,
                     uint32_t devices_per_task)
{
    struct job job = {.name = name,
                      .replicas = 1,
                      .tasks = tasks,
                      .devices_per_task = devices_per_task,
                      .ranks = tasks * devices_per_task,
                      .constraint.device = DEVICE_NAME_ANY,
                      .near = NO_JOB,
                      .colocate_with = NO_JOB};
    struct axis *axis = NEW(arena, struct axis);
    *axis = (struct axis){.name = "d0", .size = job.ranks, .traffic = 1};
    LIST_ADD(arena, &job.meshes, (struct mesh){.axes = axis, .axis_count = 1, .size = job.ranks});
    return job;
}

struct request *request_copy(struct arena *arena, const struct request *request)
{
    struct request *copy = COPY_ARRAY(arena, request, 1);
    copy->jobs.items =
        COPY_ARRAY(arena, request->jobs.items, copy->jobs.capacity = request->jobs.count);
    LIST_EACH (job, &copy->jobs) {
        job->meshes.items =
            COPY_ARRAY(arena, job->meshes.items, job->meshes.capacity = job->meshes.count);
        LIST_EACH (mesh, &job->meshes)
            mesh->axes = COPY_ARRAY(arena, mesh->axes, mesh->axis_count);
    }
    return copy;
}

struct map request_secrets(struct arena *arena, const struct request *request)
{
    struct map secrets = {0};
    LIST_EACH (job, &request->jobs)
        LIST_EACH (variable, &job->env)
            map_add(arena, &secrets, &variable->value, sizeof variable->value, 0);
    return secrets;
}

bool request_is_secret(const struct map *secrets, const char *text)
{
    return map_find(secrets, &text, sizeof text) != MAP_ABSENT;
}
