// Each put_ function is followed by the take_ function that reads it. Their order of fields is the
// store's format: add fields only at the end of a part.
#include "store/private/request_snapshot.h"

#include "base/hostlist.h"
#include "store/private/snapshot.h"

_Static_assert(SOFT_DEVICE == 1 && SOFT_SPREAD == 2 && SOFT_WITHIN == 4 && FRAMEWORK_PYTORCH == 0 &&
                   FRAMEWORK_TENSORFLOW == 1 && FRAMEWORK_JAX == 2 && TRAFFIC_GUESSED == 0 &&
                   TRAFFIC_WEIGHTS == 1 && TRAFFIC_BYTES == 2,
               "stores hold these numbers");

// An index that may be absent is written plus 1, so that NO_JOB, NAME_ANY and NOT_SHARDED are 0.
static void put_index(struct snapshot_writer *out, uint32_t index)
{
    snapshot_put_number(out, (uint32_t)(index + 1));
}

static uint32_t take_index(struct snapshot_part *in, uint32_t count)
{
    return snapshot_between(in, 0, count) - 1;
}

static void put_word(struct snapshot_writer *out, struct name_word word)
{
    snapshot_put_number(out, word.length);
    snapshot_put_bytes(out, word.start, word.length);
}

static struct name_word take_word(struct snapshot_part *in)
{
    uint32_t length = snapshot_between(in, 0, UINT32_MAX);
    const char *start = (const char *)snapshot_bytes(in, length);
    return (struct name_word){start, start ? length : 0};
}

static void put_device_name(struct snapshot_writer *out, const struct device_name *name)
{
    put_word(out, name->job);
    put_word(out, name->type);
    put_index(out, (uint32_t)name->replica);
    put_index(out, (uint32_t)name->task);
    put_index(out, (uint32_t)name->id);
}

static struct device_name take_device_name(struct snapshot_part *in)
{
    const uint32_t count = (uint32_t)INT32_MAX + 1;
    struct device_name name;
    name.job = take_word(in);
    name.type = take_word(in);
    name.replica = (int32_t)take_index(in, count);
    name.task = (int32_t)take_index(in, count);
    name.id = (int32_t)take_index(in, count);
    return name;
}

static void put_constraint(struct snapshot_writer *out, const struct constraint *constraint)
{
    size_t start = snapshot_begin(out);
    put_device_name(out, &constraint->device);
    snapshot_put_strings(out, &constraint->hosts);
    snapshot_end(out, start);
}

static struct constraint take_constraint(struct snapshot_part *outer)
{
    struct snapshot_part in = snapshot_part(outer);
    struct constraint constraint = {.device = take_device_name(&in)};
    constraint.hosts = snapshot_strings(&in);
    return constraint;
}

static void put_axis(struct snapshot_writer *out, const struct axis *axis)
{
    size_t start = snapshot_begin(out);
    snapshot_put_text(out, axis->name);
    snapshot_put_number(out, axis->size);
    snapshot_put_number(out, axis->traffic);
    snapshot_put_number(out, axis->all_to_all);
    snapshot_put_text(out, axis->within.name);
    snapshot_put_number(out, axis->bytes);
    snapshot_put_number(out, axis->pipeline);
    snapshot_put_number(out, axis->interleaved);
    snapshot_end(out, start);
}

static struct axis take_axis(struct snapshot_part *outer, uint32_t largest)
{
    struct snapshot_part in = snapshot_part(outer);
    struct axis axis = {.name = snapshot_text(&in)};
    axis.size = snapshot_between(&in, 1, largest);
    axis.traffic = snapshot_number(&in);
    axis.all_to_all = snapshot_number(&in);
    axis.within.name = snapshot_optional_text(&in);
    axis.bytes = snapshot_number(&in);
    axis.pipeline = snapshot_number(&in);
    axis.interleaved = snapshot_number(&in);
    return axis;
}

static void put_mesh(struct snapshot_writer *out, const struct mesh *mesh)
{
    size_t start = snapshot_begin(out);
    snapshot_put_number(out, mesh->axis_count);
    for (uint32_t i = 0; i < mesh->axis_count; i++)
        put_axis(out, &mesh->axes[i]);
    snapshot_put_number(out, mesh->ids ? mesh->size : 0);
    for (uint32_t i = 0; mesh->ids && i < mesh->size; i++)
        snapshot_put_number(out, mesh->ids[i]);
    snapshot_put_number(out, mesh->traffic_kind);
    snapshot_end(out, start);
}

static struct mesh take_mesh(struct snapshot_part *outer, uint32_t ranks)
{
    struct snapshot_part in = snapshot_part(outer);
    struct mesh mesh = {.axis_count = snapshot_between(&in, 1, MAX_DIMENSIONS), .size = 1};
    mesh.axes = NEW_ARRAY(in.reader->arena, struct axis, mesh.axis_count);
    for (uint32_t i = 0; i < mesh.axis_count; i++) {
        mesh.axes[i] = take_axis(&in, ranks / mesh.size);
        mesh.size *= mesh.axes[i].size;
    }
    uint32_t count = snapshot_count(&in);
    snapshot_expect(&in, !count || count == mesh.size);
    uint32_t *ids = count ? NEW_ARRAY(in.reader->arena, uint32_t, count) : NULL;
    for (uint32_t i = 0; i < count; i++)
        ids[i] = snapshot_between(&in, 0, ranks - 1);
    mesh.ids = ids;
    mesh.traffic_kind = snapshot_between(&in, TRAFFIC_GUESSED, TRAFFIC_BYTES);
    return mesh;
}

static void put_tensor(struct snapshot_writer *out, const struct tensor *tensor)
{
    size_t start = snapshot_begin(out);
    snapshot_put_text(out, tensor->name);
    snapshot_put_text(out, tensor->dtype);
    snapshot_put_number(out, tensor->element_size);
    snapshot_put_number(out, tensor->dimensions);
    for (uint32_t i = 0; i < tensor->dimensions; i++) {
        snapshot_put_number(out, tensor->shape[i]);
        put_index(out, (uint32_t)tensor->shard_axis[i]);
    }
    snapshot_end(out, start);
}

static struct tensor take_tensor(struct snapshot_part *outer, const struct mesh *mesh)
{
    struct snapshot_part in = snapshot_part(outer);
    struct tensor tensor = {.name = snapshot_text(&in)};
    tensor.dtype = snapshot_text(&in);
    tensor.element_size = snapshot_between(&in, 1, UINT32_MAX);
    tensor.dimensions = snapshot_between(&in, 0, MAX_DIMENSIONS);
    for (uint32_t i = 0; i < tensor.dimensions; i++) {
        tensor.shape[i] = snapshot_number(&in);
        tensor.shard_axis[i] = (int32_t)take_index(&in, mesh->axis_count);
    }
    return tensor;
}

static void put_needs(struct snapshot_writer *out, const struct job *job)
{
    size_t start = snapshot_begin(out);
    put_constraint(out, &job->constraint);
    snapshot_put_strings(out, &job->models);
    snapshot_put_number(out, job->memory);
    snapshot_put_number(out, job->shard_memory);
    snapshot_put_number(out, job->share);
    snapshot_put_number(out, job->cpus);
    snapshot_put_number(out, job->host_memory);
    snapshot_put_pairs(out, &job->labels);
    snapshot_put_number(out, job->max_tasks_per_host);
    snapshot_put_text(out, job->within.name);
    snapshot_put_text(out, job->spread.name);
    snapshot_put_text(out, job->near_within.name);
    put_index(out, job->near);
    put_index(out, job->colocate_with);
    snapshot_put_number(out, job->time_shared);
    snapshot_put_number(out, job->tasks_per_host);
    snapshot_put_number(out, job->whole_hosts);
    snapshot_put_number(out, job->parameters);
    snapshot_put_number(out, job->state_bytes);
    snapshot_end(out, start);
}

static void take_needs(struct snapshot_part *outer, uint32_t job_count, struct job *job)
{
    struct snapshot_part in = snapshot_part(outer);
    job->constraint = take_constraint(&in);
    job->models = snapshot_strings(&in);
    job->memory = snapshot_number(&in);
    job->shard_memory = snapshot_number(&in);
    job->share = snapshot_between(&in, 0, WHOLE_GPU);
    job->cpus = snapshot_number(&in);
    job->host_memory = snapshot_number(&in);
    job->labels = snapshot_pairs(&in);
    LIST_EACH (label, &job->labels)
        snapshot_expect(&in, label->value != NULL);
    job->max_tasks_per_host = snapshot_between(&in, 0, MAX_RANKS);
    job->within.name = snapshot_optional_text(&in);
    job->spread.name = snapshot_optional_text(&in);
    job->near_within.name = snapshot_optional_text(&in);
    job->near = take_index(&in, job_count);
    job->colocate_with = take_index(&in, job_count);
    job->time_shared = snapshot_number(&in);
    job->tasks_per_host = snapshot_between(&in, 0, job->tasks);
    snapshot_expect(&in, !job->tasks_per_host || job->tasks % job->tasks_per_host == 0);
    job->whole_hosts = snapshot_number(&in);
    job->parameters = snapshot_number(&in);
    job->state_bytes = snapshot_number(&in);
}

static void put_env_names(struct snapshot_writer *out, const struct pairs *env)
{
    struct strings names = {0};
    LIST_EACH (variable, env)
        LIST_ADD(out->open.arena, &names, variable->key);
    snapshot_put_strings(out, &names);
}

static struct pairs take_env_names(struct snapshot_part *in)
{
    struct strings names = snapshot_strings(in);
    struct pairs env = {0};
    LIST_EACH (name, &names)
        LIST_ADD(in->reader->arena, &env, (struct pair){.key = *name});
    return env;
}

// The name is outside the part, so that jobs that are otherwise alike share it.
static void put_job(struct snapshot_writer *out, const struct job *job)
{
    snapshot_put_text(out, job->name);
    size_t start = snapshot_begin(out);
    snapshot_put_number(out, job->replicas);
    snapshot_put_number(out, job->tasks);
    snapshot_put_number(out, job->devices_per_task);
    put_needs(out, job);
    snapshot_put_number(out, job->meshes.count);
    LIST_EACH (mesh, &job->meshes)
        put_mesh(out, mesh);
    snapshot_put_number(out, job->tensors.count);
    LIST_EACH (tensor, &job->tensors)
        put_tensor(out, tensor);
    snapshot_put_strings(out, &job->command);
    put_env_names(out, &job->env);
    snapshot_put_number(out, job->service);
    snapshot_end(out, start);
}

static struct job take_job(struct snapshot_part *outer, uint32_t job_count)
{
    struct arena *arena = outer->reader->arena;
    struct job job = {.name = snapshot_text(outer)};
    snapshot_expect(outer, name_word_is_valid(job.name));
    struct snapshot_part in = snapshot_part(outer);
    job.replicas = snapshot_between(&in, 1, MAX_RANKS);
    job.tasks = snapshot_between(&in, 1, MAX_RANKS);
    job.devices_per_task = snapshot_between(&in, 1, MAX_GPUS);
    job.ranks = job.tasks * job.devices_per_task;
    take_needs(&in, job_count, &job);

    job.meshes.count = job.meshes.capacity = snapshot_between(&in, 1, MAX_MESHES);
    job.meshes.items = NEW_ARRAY(arena, struct mesh, job.meshes.count);
    LIST_EACH (mesh, &job.meshes)
        *mesh = take_mesh(&in, job.ranks);
    job.tensors.count = job.tensors.capacity = snapshot_count(&in);
    job.tensors.items = NEW_ARRAY(arena, struct tensor, job.tensors.count);
    LIST_EACH (tensor, &job.tensors)
        *tensor = take_tensor(&in, job.meshes.items);

    job.command = snapshot_strings(&in);
    job.env = take_env_names(&in);
    job.service = snapshot_number(&in);
    return job;
}

static void put_rule(struct snapshot_writer *out, const struct rule *rule)
{
    put_device_name(out, &rule->match);
    put_constraint(out, &rule->constraint);
}

static struct rule take_rule(struct snapshot_part *in)
{
    struct rule rule = {.match = take_device_name(in)};
    rule.constraint = take_constraint(in);
    return rule;
}

static void put_run_rules(struct snapshot_writer *out, const struct run_rules *rules)
{
    size_t start = snapshot_begin(out);
    snapshot_put_number(out, rules->restarts);
    snapshot_put_number(out, rules->spares);
    snapshot_put_number(out, (uint64_t)rules->hang_after_seconds);
    snapshot_put_text(out, rules->progress);
    snapshot_put_text(out, rules->log_dir);
    snapshot_put_text(out, rules->on_drain);
    snapshot_put_text(out, rules->terminal_ranks);
    snapshot_put_text(out, rules->pairs);
    snapshot_put_strings(out, &rules->srun_options);
    snapshot_put_number(out, (uint64_t)rules->time_seconds);
    snapshot_end(out, start);
}

static struct run_rules take_run_rules(struct snapshot_part *outer)
{
    struct snapshot_part in = snapshot_part(outer);
    struct run_rules rules = {.restarts = snapshot_between(&in, 0, UINT32_MAX)};
    rules.spares = snapshot_between(&in, 0, MAX_HOSTS);
    rules.hang_after_seconds = (int64_t)snapshot_number(&in);
    rules.progress = snapshot_optional_text(&in);
    rules.log_dir = snapshot_optional_text(&in);
    rules.on_drain = snapshot_optional_text(&in);
    rules.terminal_ranks = snapshot_optional_text(&in);
    rules.pairs = snapshot_optional_text(&in);
    rules.srun_options = snapshot_strings(&in);
    rules.time_seconds = (int64_t)snapshot_number(&in);
    return rules;
}

struct sql_value request_pack(struct arena *arena, const struct request *request)
{
    struct snapshot_writer out = snapshot_writer_new(arena);
    snapshot_put_number(&out, request->soft);
    snapshot_put_number(&out, request->gpus.listed);
    snapshot_put_number(&out, request->gpus.positions.count);
    LIST_EACH (position, &request->gpus.positions)
        snapshot_put_number(&out, *position);
    snapshot_put_number(&out, (uint64_t)request->hold_seconds);
    snapshot_put_text(&out, request->within.name);
    snapshot_put_number(&out, request->framework);
    snapshot_put_number(&out, request->jobs.count);
    LIST_EACH (job, &request->jobs)
        put_job(&out, job);
    snapshot_put_number(&out, request->rules.count);
    LIST_EACH (rule, &request->rules)
        put_rule(&out, rule);
    put_run_rules(&out, &request->run);
    return snapshot_finish(&out);
}

// What the engine relies on, across jobs.
static bool jobs_agree(const struct request *request)
{
    uint64_t ranks = 0;
    LIST_EACH (job, &request->jobs) {
        const struct job *owner =
            job->colocate_with == NO_JOB ? job : &request->jobs.items[job->colocate_with];
        ranks += (uint64_t)job->replicas * job->ranks;
        if (ranks > MAX_RANKS || owner->colocate_with != NO_JOB || owner->ranks < job->ranks ||
            owner->replicas != job->replicas)
            return false;
    }
    return ranks > 0;
}

struct request *request_unpack(struct arena *arena, struct sql_value snapshot, const char *name)
{
    struct snapshot_part in = snapshot_open(arena, snapshot);
    struct request *request = NEW(arena, struct request);
    request->name = name;
    request->soft = snapshot_between(&in, 0, SOFT_DEVICE | SOFT_SPREAD | SOFT_WITHIN);
    request->gpus.listed = snapshot_number(&in);
    for (uint32_t left = snapshot_count(&in); left; left--)
        LIST_ADD(arena, &request->gpus.positions, snapshot_between(&in, 0, UINT32_MAX));
    request->hold_seconds = (int64_t)snapshot_number(&in);
    request->within.name = snapshot_optional_text(&in);
    request->framework = snapshot_between(&in, 0, FRAMEWORK_JAX);

    uint32_t job_count = snapshot_count(&in);
    request->jobs.count = request->jobs.capacity = job_count;
    request->jobs.items = NEW_ARRAY(arena, struct job, job_count);
    LIST_EACH (job, &request->jobs)
        *job = take_job(&in, job_count);
    request->rules.count = request->rules.capacity = snapshot_count(&in);
    request->rules.items = NEW_ARRAY(arena, struct rule, request->rules.count);
    LIST_EACH (rule, &request->rules)
        *rule = take_rule(&in);
    request->run = take_run_rules(&in);
    return !in.reader->broken && jobs_agree(request) ? request : NULL;
}
