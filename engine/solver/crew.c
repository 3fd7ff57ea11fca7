#include "engine/solver/crew.h"

#include "engine/solver/tally.h"

static bool talks_to_all(const struct axis *axis)
{
    return axis->all_to_all && axis->size > 2;
}

static void add_mesh(struct arena *arena, struct crew *crew, const struct mesh *mesh)
{
    struct crew_mesh own = {.mesh = mesh};
    if (mesh->ids) {
        uint32_t *position_of = NEW_ARRAY(arena, uint32_t, crew->ranks);
        for (uint32_t rank = 0; rank < crew->ranks; rank++)
            position_of[rank] = NOT_IN_MESH;
        for (uint32_t position = 0; position < mesh->size; position++)
            position_of[mesh->ids[position]] = position;
        own.position_of = position_of;
    }
    for (uint32_t a = 0; a < mesh->axis_count; a++) {
        const struct axis *axis = &mesh->axes[a];
        struct mesh_groups groups = mesh_groups(mesh, a);
        own.strides[a] = groups.stride;
        crew->traffic +=
            (double)axis->traffic * groups.count * (axis->size > 2 ? axis->size : axis->size - 1);
        if (talks_to_all(axis) && 2 * axis->traffic % (axis->size - 1))
            crew->rounding += (double)groups.count * (axis->size - 2) / (axis->size - 1);
    }
    LIST_ADD(arena, &crew->meshes, own);
}

static enum nvlink_reading nvlink_reading(const struct problem *problem)
{
    const struct cluster *cluster = problem->cluster;
    bool on_fabric = false, off_fabric = false;
    for (size_t k = 0; k < cluster->kinds.count && cluster->nvlink_depth; k++)
        if (problem->usable[k].count)
            *(cluster->kinds.items[k].gpus->nvlink_all ? &on_fabric : &off_fabric) = true;
    return !on_fabric ? NVLINK_IN_HOST : off_fabric ? NVLINK_EITHER : NVLINK_AS_LEVEL;
}

static bool has_a_say(const struct job *job, const struct problem_job *own)
{
    return own->class_of_task || !own->classes.items->hosts.all ||
           own->classes.items->pinned_id != ANY_GPU || job->spread.name || job->cpus ||
           job->host_memory || job->max_tasks_per_host;
}

static struct crew crew_new(struct arena *arena, const struct problem *problem,
                            const struct plan *plan, uint32_t owner, enum nvlink_reading reading)
{
    const struct job *jobs = problem->request->jobs.items;
    struct crew crew = {.owner = owner,
                        .replicas = jobs[owner].replicas,
                        .ranks = jobs[owner].ranks,
                        .alike = true,
                        .shares_gpus = jobs[owner].share && jobs[owner].share < WHOLE_GPU};
    LIST_ADD(arena, &crew.jobs, owner);
    LIST_EACH (guest, &plan->jobs[owner].guests)
        LIST_ADD(arena, &crew.jobs, *guest);
    size_t most_neighbours = 0;
    LIST_EACH (job, &crew.jobs) {
        crew.alike &= !problem->jobs[*job].class_of_task;
        if (*job == owner || has_a_say(&jobs[*job], &problem->jobs[*job]))
            LIST_ADD(arena, &crew.ruling, *job);
        LIST_EACH (mesh, &jobs[*job].meshes) {
            add_mesh(arena, &crew, mesh);
            for (uint32_t a = 0; a < mesh->axis_count; a++)
                most_neighbours += talks_to_all(&mesh->axes[a]) ? 64 : 2;
        }
    }
    crew.neighbours = NEW_ARRAY(arena, struct neighbour, most_neighbours);
    LIST_EACH (class, &problem->jobs[owner].classes)
        *(class->on_cpu ? &crew.any_cpu : &crew.any_gpu) = true;
    crew.reading = reading == NVLINK_AS_LEVEL && crew.any_cpu ? NVLINK_EITHER : reading;
    crew.blocks = blocks_new(arena, problem, crew.jobs.items, crew.jobs.count, crew.reading);
    return crew;
}

void gpu_need_add(struct gpu_need *need, const struct crew *crew, uint32_t ranks, uint32_t replicas)
{
    if (crew->shares_gpus && !crew->any_cpu)
        need->shared = MAX(need->shared, ranks);
    else if (!crew->any_cpu)
        need->whole += (uint64_t)ranks * replicas;
}

static void bind_blocks(struct arena *arena, struct crews *crews, struct crew *crew)
{
    LIST_EACH (partition, &crew->blocks) {
        LIST_ADD(arena, &crew->bindings,
                 (struct binding){partition->scope, partition, crew->ranks, crew->replicas,
                                  crews->bond_count, partition->count, false, 0});
        crews->bond_count += (size_t)crew->replicas * partition->count;
    }
}

// All the jobs near one job at one scope share its binding's bonds.
static void bind_near(struct arena *arena, struct crews *crews, const struct problem *problem,
                      uint32_t index, struct tally *known)
{
    const struct job *jobs = problem->request->jobs.items, *job = &jobs[index];
    uint32_t scope = scope_of(problem->cluster, job->near_within);
    if (job->near == NO_JOB || scope == SCOPE_NONE)
        return;
    struct crew *own = &crews->items[crews->crew_of_job[index]],
                *other = &crews->items[crews->crew_of_job[job->near]];
    struct tally_key key = {.job = job->near, .where = scope};
    uint32_t number = tally_get(known, key);
    if (!number) {
        LIST_ADD(arena, &other->bindings,
                 (struct binding){scope, NULL, jobs[job->near].ranks, 0, crews->bond_count, 1,
                                  false, 0});
        crews->bond_count += other->replicas;
        number = tally_add(arena, known, key, (int)other->bindings.count);
    }
    struct binding *target = &other->bindings.items[number - 1];
    target->replicas = MAX(target->replicas, job->replicas);
    struct gpu_need need = {0};
    gpu_need_add(&need, own, job->ranks, 1);
    gpu_need_add(&need, other, own == other ? 0 : target->ranks, 1);
    uint64_t gpus = need.whole + need.shared;
    if (job->replicas == other->replicas)
        target->least_gpus = MAX(target->least_gpus, gpus);
    struct binding binding = {scope, NULL,         job->ranks, job->replicas, target->first_bond,
                              1,     !need.shared, gpus};
    LIST_ADD(arena, &own->bindings, binding);
}

static void bind_request(struct arena *arena, struct crews *crews, uint32_t scope)
{
    struct gpu_need need = {0};
    LIST_EACH (crew, crews)
        gpu_need_add(&need, crew, crew->ranks, crew->replicas);
    uint64_t gpus = need.whole + need.shared;
    LIST_EACH (crew, crews)
        LIST_ADD(arena, &crew->bindings,
                 (struct binding){scope, NULL, crew->ranks, crew->replicas, crews->bond_count, 0,
                                  false, gpus});
    crews->bond_count++;
}

struct crews crews_new(struct arena *arena, const struct problem *problem, const struct plan *plan)
{
    const struct request *request = problem->request;
    struct crews crews = {.crew_of_job = NEW_ARRAY(arena, uint32_t, request->jobs.count)};
    enum nvlink_reading reading = nvlink_reading(problem);
    for (uint32_t j = 0; j < request->jobs.count; j++) {
        if (request->jobs.items[j].colocate_with != NO_JOB)
            continue;
        LIST_ADD(arena, &crews, crew_new(arena, problem, plan, j, reading));
        struct crew *crew = &crews.items[crews.count - 1];
        bind_blocks(arena, &crews, crew);
        LIST_EACH (job, &crew->jobs)
            crews.crew_of_job[*job] = (uint32_t)crews.count - 1;
    }
    struct tally known = {0};
    for (uint32_t j = 0; j < request->jobs.count; j++)
        bind_near(arena, &crews, problem, j, &known);
    if (request->within.name)
        bind_request(arena, &crews, scope_of(problem->cluster, request->within));
    return crews;
}

struct group_member {
    const struct mesh *mesh;
    uint32_t first_position, index, length, stride;
};

static struct neighbour ahead(const struct group_member *member, uint32_t steps, double weight)
{
    uint32_t index = member->index + steps;
    index -= index >= member->length ? member->length : 0;
    return (struct neighbour){
        mesh_rank_at(member->mesh, member->first_position + index * member->stride), weight};
}

static struct neighbour *list_all_to_all(const struct group_member *member, double traffic,
                                         struct neighbour *next)
{
    double weight = 2 * traffic / (member->length - 1);
    if (member->length <= EXACT_GROUP_SIZE) {
        for (uint32_t steps = 1; steps < member->length; steps++)
            *next++ = ahead(member, steps, weight);
        return next;
    }
    // The member 2^k steps away stands for all those from there to twice as far.
    double left = (member->length - 1) / 2.0;
    for (uint32_t steps = 1; left > 0; steps *= 2) {
        double stands_for = MIN(steps, left);
        *next++ = ahead(member, steps, weight * stands_for);
        *next++ = ahead(member, member->length - steps, weight * stands_for);
        left -= stands_for;
    }
    return next;
}

uint32_t crew_neighbours(const struct crew *crew, uint32_t rank)
{
    struct neighbour *next = crew->neighbours;
    LIST_EACH (own, &crew->meshes) {
        uint32_t position = crew_mesh_position(own, rank), rest = position;
        for (uint32_t a = own->mesh->axis_count; a-- > 0 && position != NOT_IN_MESH;) {
            const struct axis *axis = &own->mesh->axes[a];
            uint32_t index = rest % axis->size;
            rest /= axis->size;
            if (axis->size == 1 || !axis->traffic)
                continue;
            struct group_member member = {own->mesh, position - index * own->strides[a], index,
                                          axis->size, own->strides[a]};
            if (talks_to_all(axis)) {
                next = list_all_to_all(&member, (double)axis->traffic, next);
                continue;
            }
            *next++ = ahead(&member, 1, (double)axis->traffic);
            if (axis->size > 2)
                *next++ = ahead(&member, axis->size - 1, (double)axis->traffic);
        }
    }
    return (uint32_t)(next - crew->neighbours);
}

bool crew_replica_is_uniform(const struct crew *crew, const struct problem *problem,
                             uint32_t replica)
{
    LIST_EACH (job, &crew->jobs) {
        const uint32_t *classes = problem->jobs[*job].class_of_task;
        uint32_t tasks = problem->request->jobs.items[*job].tasks;
        for (uint32_t task = 1; classes && task < tasks; task++)
            if (classes[replica * tasks + task] != classes[replica * tasks])
                return false;
    }
    return true;
}
