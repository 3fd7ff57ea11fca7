// The order of fields is the store's format: add fields only at the end of a part.
#include "store/private/results_snapshot.h"

#include "store/private/snapshot.h"

_Static_assert(TIER_NVLINK == 0 && TIER_HOST == 1 && TIER_SWITCH == 2, "stores hold these numbers");

static void put_numbers(struct snapshot_writer *out, const uint64_t *numbers, uint32_t count)
{
    snapshot_put_number(out, count);
    for (uint32_t i = 0; i < count; i++)
        snapshot_put_number(out, numbers[i]);
}

// Returns how many there were.
static uint32_t take_numbers(struct snapshot_part *in, uint64_t *numbers, uint32_t most)
{
    uint32_t count = snapshot_between(in, 0, most);
    for (uint32_t i = 0; i < count; i++)
        numbers[i] = snapshot_number(in);
    return count;
}

static void put_job(struct snapshot_writer *out, const struct request *request,
                    const struct job *job)
{
    snapshot_put_number(out, (uint64_t)(job - request->jobs.items));
}

static const struct job *take_job(struct snapshot_part *in, const struct request *request)
{
    return &request->jobs.items[snapshot_between(in, 0, (uint32_t)request->jobs.count - 1)];
}

static void put_axis(struct snapshot_writer *out, const struct job *job, const struct axis *axis)
{
    for (size_t m = 0; m < job->meshes.count; m++) {
        for (uint32_t a = 0; a < job->meshes.items[m].axis_count; a++) {
            if (&job->meshes.items[m].axes[a] == axis) {
                snapshot_put_number(out, m);
                snapshot_put_number(out, a);
            }
        }
    }
}

static const struct axis *take_axis(struct snapshot_part *in, const struct job *job)
{
    const struct mesh *mesh =
        &job->meshes.items[snapshot_between(in, 0, (uint32_t)job->meshes.count - 1)];
    return &mesh->axes[snapshot_between(in, 0, mesh->axis_count - 1)];
}

static void put_hops(struct snapshot_writer *out, const struct request *request,
                     const struct axis_hops *hops)
{
    put_job(out, request, hops->job);
    size_t start = snapshot_begin(out);
    put_axis(out, hops->job, hops->axis);
    uint32_t tiers = MAX_TIERS;
    while (tiers && !hops->hops[tiers - 1])
        tiers--;
    put_numbers(out, hops->hops, tiers);
    snapshot_put_number(out, hops->cost);
    snapshot_put_number(out, hops->host_order_cost);
    snapshot_end(out, start);
}

static struct axis_hops take_hops(struct snapshot_part *outer, const struct request *request)
{
    struct axis_hops hops = {.job = take_job(outer, request)};
    struct snapshot_part in = snapshot_part(outer);
    hops.axis = take_axis(&in, hops.job);
    take_numbers(&in, hops.hops, MAX_TIERS);
    hops.cost = snapshot_number(&in);
    hops.host_order_cost = snapshot_number(&in);
    return hops;
}

static void put_shard(struct snapshot_writer *out, const struct tensor_result *result)
{
    const struct shard *shard = &result->shard;
    size_t start = snapshot_begin(out);
    put_numbers(out, shard->shape, result->tensor->dimensions);
    snapshot_put_number(out, shard->bytes);
    snapshot_put_number(out, shard->offset);
    put_numbers(out, shard->layout.sizes, shard->layout.dimensions);
    put_numbers(out, shard->layout.strides, shard->layout.dimensions);
    snapshot_end(out, start);
}

static struct shard take_shard(struct snapshot_part *outer)
{
    struct snapshot_part in = snapshot_part(outer);
    struct shard shard = {0};
    take_numbers(&in, shard.shape, MAX_DIMENSIONS);
    shard.bytes = snapshot_number(&in);
    shard.offset = snapshot_number(&in);
    shard.layout.dimensions = take_numbers(&in, shard.layout.sizes, MAX_DIMENSIONS);
    take_numbers(&in, shard.layout.strides, MAX_DIMENSIONS);
    return shard;
}

struct sql_value results_pack(struct arena *arena, const struct request *request,
                              const struct plan_results *results)
{
    struct snapshot_writer out = snapshot_writer_new(arena);
    snapshot_put_number(&out, results->hops.count);
    LIST_EACH (hops, &results->hops)
        put_hops(&out, request, hops);
    snapshot_put_number(&out, results->tensors.count);
    LIST_EACH (result, &results->tensors)
        put_shard(&out, result);
    return snapshot_finish(&out);
}

bool results_unpack(struct arena *arena, struct sql_value snapshot, const struct request *request,
                    struct plan_results *results)
{
    struct snapshot_part in = snapshot_open(arena, snapshot);
    *results = (struct plan_results){0};
    for (uint32_t left = snapshot_count(&in); left; left--)
        LIST_ADD(arena, &results->hops, take_hops(&in, request));
    uint32_t tensor_count = snapshot_count(&in);
    LIST_EACH (job, &request->jobs)
        LIST_EACH (tensor, &job->tensors)
            LIST_ADD(arena, &results->tensors,
                     (struct tensor_result){job, tensor, take_shard(&in)});
    return !in.reader->broken && tensor_count == results->tensors.count;
}
