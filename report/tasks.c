#include "report/tasks.h"

// Successive placements start far enough apart for the worlds of any usual host.
enum { PORTS_BETWEEN_PLACEMENTS = 67 };

// What is known of a host while the tasks are gone through.
struct host_tasks {
    uint32_t last_task; // plus one, so that 0 is none
    uint32_t least_free_slot;
    LIST(uint64_t) slots; // a bit for each that is taken
};

static bool slot_is_taken(const struct host_tasks *host, uint32_t slot)
{
    return slot / 64 < host->slots.count && host->slots.items[slot / 64] >> slot % 64 & 1;
}

static void take_slot(struct arena *arena, struct host_tasks *host, uint32_t slot)
{
    while (host->slots.count <= slot / 64)
        LIST_ADD(arena, &host->slots, 0);
    host->slots.items[slot / 64] |= UINT64_C(1) << slot % 64;
    while (slot_is_taken(host, host->least_free_slot))
        host->least_free_slot++;
}

// The lowest slot that is free on the hosts of all these tasks, which is then taken on each.
static uint32_t common_slot(struct arena *arena, struct host_tasks *hosts, const struct task *first,
                            uint32_t count)
{
    uint32_t slot = 0;
    for (uint32_t i = 0, agreed = 0; agreed < count; i = (i + 1) % count, agreed++) {
        const struct host_tasks *host = &hosts[first[i].host];
        for (; slot_is_taken(host, slot); agreed = 0)
            slot = MAX(slot + 1, host->least_free_slot);
    }
    for (uint32_t i = 0; i < count; i++)
        take_slot(arena, &hosts[first[i].host], slot);
    return slot;
}

static void join_group(struct tasks *tasks, struct host_tasks *host, struct task *task)
{
    uint32_t number = task_number(tasks, task), world_first = number - task->index;
    task->group_first = number;
    if (host->last_task > world_first) {
        struct task *last = &tasks->items[host->last_task - 1];
        last->group_next = number;
        task->group_first = last->group_first;
    }
    task->local_rank = tasks->items[task->group_first].local_size++;
    host->last_task = number + 1;
}

static void add_world(struct arena *arena, struct tasks *tasks, struct host_tasks *hosts,
                      uint32_t job_index, uint32_t replica)
{
    const struct job *job = &tasks->request->jobs.items[job_index];
    const struct device *devices = tasks->placement->plan.jobs[job_index].devices;
    struct task *world = &tasks->items[tasks->job_first[job_index] + replica * job->tasks];
    for (uint32_t i = 0; i < job->tasks; i++) {
        const struct device *own = &devices[replica * job->ranks + i * job->devices_per_task];
        world[i] = (struct task){job_index,      replica, i, own->host, own, .group_next = NO_TASK,
                                 .slot = NO_TASK};
    }
    for (int on_cpu = 0; on_cpu <= 1; on_cpu++)
        for (uint32_t i = 0; i < job->tasks; i++)
            if ((world[i].devices->physical == NO_GPU) == on_cpu)
                join_group(tasks, &hosts[world[i].host], &world[i]);

    // A small placement repeats no port at all, so its hosts may be names for one machine.
    bool is_small = tasks->count <= PORTS_BETWEEN_PLACEMENTS;
    for (uint32_t i = 0; i < job->tasks; i++) {
        world[i].local_size = tasks->items[world[i].group_first].local_size;
        if (i > 0 && tasks->framework != FRAMEWORK_TENSORFLOW)
            continue;
        world[i].slot = is_small ? tasks->slot_count
                                 : common_slot(arena, hosts, &world[i], i == 0 ? job->tasks : 1);
        tasks->slot_count = MAX(tasks->slot_count, world[i].slot + 1);
    }
}

const struct strings **commands_choose(struct arena *arena, const struct request *request,
                                       const struct strings *given)
{
    bool replaces = given->count;
    LIST_EACH (job, &request->jobs)
        replaces &= job->command.count > 0;
    const struct strings **commands = NEW_ARRAY(arena, const struct strings *, request->jobs.count);
    for (size_t i = 0; i < request->jobs.count; i++) {
        const struct strings *own = &request->jobs.items[i].command;
        commands[i] = own->count && !replaces ? own : given;
    }
    return commands;
}

bool tasks_list(struct arena *arena, const struct placement *placement, enum framework framework,
                const struct strings *command, struct tasks *tasks, struct error *error)
{
    const struct request *request = placement->plan.request;
    size_t count = 0;
    LIST_EACH (job, &request->jobs)
        count += (size_t)job->replicas * job->tasks;
    *tasks = (struct tasks){
        .placement = placement,
        .request = request,
        .cluster = placement->plan.cluster,
        .framework = framework,
        .items = NEW_ARRAY(arena, struct task, count),
        .count = (uint32_t)count,
        .commands = commands_choose(arena, request, command),
        .job_first = NEW_ARRAY(arena, uint32_t, request->jobs.count),
        .port_offset = (uint32_t)(placement->id % PORT_COUNT) * PORTS_BETWEEN_PLACEMENTS,
    };

    struct arena scratch = {0};
    struct host_tasks *hosts = NEW_ARRAY(&scratch, struct host_tasks, tasks->cluster->hosts.count);
    for (uint32_t job = 0, first = 0; job < request->jobs.count; job++) {
        tasks->job_first[job] = first;
        first += request->jobs.items[job].replicas * request->jobs.items[job].tasks;
        for (uint32_t replica = 0; replica < request->jobs.items[job].replicas; replica++)
            add_world(&scratch, tasks, hosts, job, replica);
    }
    arena_free(&scratch);
    if (tasks->slot_count <= PORT_COUNT)
        return true;
    error_fail(error, STATUS_INPUT, "one host would need %u ports, and there are %d to give out",
               tasks->slot_count, PORT_COUNT);
    return error_help(error, "spread the tasks with max_tasks_per_host");
}

const struct task *tasks_world(const struct tasks *tasks, uint32_t job, uint32_t replica)
{
    const struct job *own = &tasks->request->jobs.items[job];
    return replica < own->replicas ? &tasks->items[tasks->job_first[job] + replica * own->tasks]
                                   : NULL;
}

const struct task *task_next_in_group(const struct tasks *tasks, const struct task *task)
{
    return task->group_next == NO_TASK ? NULL : &tasks->items[task->group_next];
}

const struct gpu *task_gpu(const struct tasks *tasks, const struct task *task, uint32_t which)
{
    struct device device = task->devices[which];
    return device.physical == NO_GPU ? NULL : cluster_gpu(tasks->cluster, device);
}

uint16_t task_port(const struct tasks *tasks, const struct task *task)
{
    return FIRST_PORT + (tasks->port_offset + task->slot) % PORT_COUNT;
}

void text_add_number(struct text *text, uint64_t number)
{
    char digits[20], *start = digits + sizeof digits;
    do
        *--start = (char)('0' + number % 10);
    while (number /= 10);
    text_add(text, start, digits + sizeof digits - start);
}

void task_add_name(struct text *text, const struct tasks *tasks, const struct task *task)
{
    text_add_string(text, "/job:");
    text_add_string(text, task_job(tasks, task)->name);
    text_add_string(text, "/replica:");
    text_add_number(text, task->replica);
    text_add_string(text, "/task:");
    text_add_number(text, task->index);
}

const char *task_name(struct arena *arena, const struct tasks *tasks, const struct task *task)
{
    struct text name = {.arena = arena};
    task_add_name(&name, tasks, task);
    return text_string(&name);
}
