// A launched process sees exactly the planned UUID.
#include <jansson.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/driver.h"
#include "os/timed_child.h"

enum { DEADLINE_MS = 300000 };

// As a task: asks CUDA, as a framework would, for its own GPU and how many it can see.
static int report_own_gpu(struct arena *arena, bool by_local_rank)
{
    struct cuda cuda;
    cuda_uuid uuid;
    const char *local_rank = by_local_rank ? getenv("LOCAL_RANK") : "0";
    int count = 0, device = 0;
    if (!local_rank || !cuda_load(&cuda, &(struct error){.arena = arena}) || cuda.init(0) ||
        cuda.device_count(&count) || cuda.device(&device, (int)strtol(local_rank, NULL, 10)) ||
        cuda.uuid(&uuid, device))
        return 1;
    printf("rank %s has %s of %d\n", getenv("RANK") ? getenv("RANK") : "0",
           uuid_text(arena, uuid.bytes), count);
    return 0;
}

static const char *output_of(struct arena *arena, const char *input, const char *const *words)
{
    struct timed_child child = {.child.input = input, .deadline_ms = DEADLINE_MS};
    child_add_words(arena, &child.child, words);
    timed_children_run(arena, &child, 1);
    if (!text_equal(words[2], "--dry-run"))
        printf("%s", text_string(&child.errors));
    return timed_child_succeeded(&child) ? text_string(&child.output) : "";
}

#define DPENGINE(arena, input, ...) \
    output_of(arena, input, (const char *const[]){getenv("DPENGINE"), __VA_ARGS__, NULL})

static bool agrees_with_plan(struct arena *arena, const char *reports, bool sees_all)
{
    printf("%s", reports);
    json_t *plan = json_loads(DPENGINE(arena, NULL, "show", "launched", "-o", "json"), 0, NULL);
    const json_t *rows = json_object_get(plan, "assignments");
    size_t ranks = json_array_size(rows);
    bool agrees = ranks > 0;
    for (size_t rank = 0; rank < ranks; rank++) {
        const char *uuid = json_string_value(json_object_get(json_array_get(rows, rank), "uuid"));
        size_t count = sees_all && uuid && strncmp(uuid, "MIG-", 4) != 0 ? ranks : 1;
        agrees &= uuid && strstr(reports, text_format(arena, "rank %zu has %s of %zu\n", rank,
                                                      uuid + strlen("GPU-"), count));
    }
    json_decref(plan);
    return agrees;
}

// A task for each GPU, in the reverse of their order, so that no numbering is right by chance.
static const char *request_of(struct arena *arena, const char *framework, size_t gpus)
{
    struct text request = {.arena = arena};
    text_add_format(&request,
                    "name: launched\nframework: %s\njobs: [{name: w, tasks: %zu}]\nrules:\n",
                    framework, gpus);
    for (size_t task = 0; task < gpus; task++)
        text_add_format(&request, "- {match: /task:%zu, device: 'gpu:%zu'}\n", task,
                        gpus - 1 - task);
    return request.bytes;
}

static size_t count_gpus(struct arena *arena)
{
    size_t count = 0;
    while (
        *DPENGINE(arena, NULL, "run", "--dry-run", "--gpus", text_format(arena, "%zu", count + 1)))
        count++;
    return count;
}

int main(int count, char **arguments)
{
    static struct arena arena;
    if (count > 1)
        return report_own_gpu(&arena, text_equal(arguments[1], "local-rank"));
    char self[PATH_MAX];
    if (!realpath(THIS_PROGRAM, self))
        return 1;

    size_t gpus = count_gpus(&arena);
    const char *one =
        DPENGINE(&arena, NULL, "run", "--gpus", "1", "--name", "launched", "--", self, "own");
    bool passed = agrees_with_plan(&arena, one, false);
    const char *own =
        DPENGINE(&arena, request_of(&arena, "jax", gpus), "run", "-", "--", self, "own");
    passed &= agrees_with_plan(&arena, own, false);
    const char *all =
        DPENGINE(&arena, request_of(&arena, "pytorch", gpus), "run", "-", "--", self, "local-rank");
    return !(agrees_with_plan(&arena, all, true) && passed);
}
