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
