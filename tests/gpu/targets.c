// The speed targets, and faults planted in the first GPU's memory. A target binds only on an H100.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/units.h"
#include "cuda/discover.h"
#include "cuda/kernels/patterns.h"
#include "cuda/worker/executor.h"
#include "cuda/worker/worker.h"
#include "os/clock.h"
#include "os/timed_child.h"

#define TIMED_BYTES (4ULL << 30)

enum { REPEATS = 5, PROGRAM_REPEATS = 3 };

struct bench {
    struct arena arena;
    const struct gpu *gpu;
    struct cuda cuda;
    struct executor executor;
    bool failed;
};

static void judge(struct bench *bench, const char *what, const char *figure, const char *target,
                  bool met)
{
    bool binds = gpu_model_matches("H100", bench->gpu->model) && bench->gpu->mig_parent == NO_GPU;
    printf("%-44s %-26s %-14s %s\n", what, figure, target,
           met     ? "met"
           : binds ? "MISSED"
                   : "missed");
    bench->failed |= binds && !met;
}

static void require(struct bench *bench, bool holds, const char *what)
{
    const char *evidence = bench->executor.error.text;
    printf("%s: %s%s%s\n", holds ? "ok" : "FAILED", what, evidence ? ": " : "",
           evidence ? evidence : "");
    bench->failed |= !holds;
    bench->executor.error.text = NULL;
}

static bool open_gpu(struct bench *bench, const char *uuid)
{
    struct nvml nvml;
    return nvml_start(&nvml, &(struct error){.arena = &bench->arena}) &&
           executor_find_gpu(&bench->arena, &bench->executor, &bench->cuda, uuid) &&
           executor_open_gpu(&bench->executor, true);
}

// The least of a few runs, each of which must print `wanted`.
static double seconds_of(struct bench *bench, const char *const *arguments, const char *wanted)
{
    double least = 1e9;
    for (int i = 0; i < PROGRAM_REPEATS; i++) {
        struct timed_child child = {.deadline_ms = 600000};
        child_add_words(&bench->arena, &child.child, arguments);
        double start = clock_seconds();
        timed_children_run(&bench->arena, &child, 1);
        least = MIN(least, clock_seconds() - start);
        if (!timed_child_succeeded(&child) || !strstr(text_string(&child.output), wanted)) {
            printf("%s%s", text_string(&child.output), text_string(&child.errors));
            require(bench, false, arguments[1]);
            break;
        }
    }
    return least;
}

// The copies between GPUs start the driver a second time, which a check of one GPU does not show.
static void time_check_of_all(struct bench *bench, const struct host_kind *kind)
{
    struct arena *arena = &bench->arena;
    struct strings opening = {0};
    LIST_ADD(arena, &opening, THIS_PROGRAM);
    LIST_ADD(arena, &opening, "open");
    for (uint32_t id = 0; id < kind->visible.count; id++)
        LIST_ADD(arena, &opening, kind->gpus->gpus[kind->visible.physical[id]].uuid);
    LIST_ADD(arena, &opening, NULL);
    double start = seconds_of(bench, opening.items, "");
    double quick = seconds_of(bench, (const char *[]){getenv("DPENGINE"), "check", NULL}, "passed");
    printf("%-44s %.2f s\n", "The driver's own start-up, for all GPUs", start);
    judge(bench, "Quick check of all, beyond that", text_format(arena, "%.2f s", quick - start),
          "under 1 s", quick - start < 1);
}

static void time_checks(struct bench *bench)
{
    struct arena *arena = &bench->arena;
    const char *program = getenv("DPENGINE");
    uint64_t asked = bench->gpu->memory / 8 * 7;
    FILE *job = fopen("job.yaml", "we");
    fprintf(job, "name: timed\njobs: [{name: w, device: gpu%s%s}]\n", asked ? ", memory: " : "",
            asked ? units_exact_size(arena, asked) : "");
    fclose(job);

    double start =
        seconds_of(bench, (const char *[]){THIS_PROGRAM, "open", bench->gpu->uuid, NULL}, "");
    double quick = seconds_of(bench, (const char *[]){program, "check", NULL}, "1 passed");
    double full =
        seconds_of(bench, (const char *[]){program, "check", "--level", "full", NULL}, "1 passed");
    double plan = seconds_of(
        bench, (const char *[]){program, "plan", "job.yaml", "-o", "csv", NULL}, "passed");
    printf("%-44s %.2f s\n", "The driver's own start-up", start);
    judge(bench, "Quick check, beyond that", text_format(arena, "%.2f s", quick - start),
          "under 1 s", quick - start < 1);
    judge(bench, text_format(arena, "A checked plan of %s, beyond that", units_size(arena, asked)),
          text_format(arena, "%.2f s", plan - start), "under 1 s", plan - start < 1);
    judge(bench, text_format(arena, "Full check of %s", units_size(arena, bench->gpu->memory)),
          text_format(arena, "%.2f s", full), "under 10 s", full < 10);
}

// In bytes a second, read and written. KERNEL_COUNT stands for the driver's own copy.
static double best_rate(struct bench *bench, enum kernel kernel, struct kernel_args args)
{
    struct executor *executor = &bench->executor;
    unsigned (*copy)(cuda_address, cuda_address, size_t, cuda_stream) =
        dlsym(dlopen(CUDA_LIBRARY, RTLD_LAZY), "cuMemcpyDtoDAsync_v2");
    cuda_address start = address_of(args.memory.data);
    uint64_t bytes = cells_size_bytes(args.memory);
    double best = 0;
    for (int i = 0; i < REPEATS; i++) {
        bool ran = executor_begin(executor) &&
                   (kernel == KERNEL_COUNT
                        ? executor_call(executor, copy(start + bytes / 2, start, bytes / 2, NULL),
                                        "copying")
                        : executor_launch(executor, kernel, args, 0)) &&
                   executor_end(executor) && executor_memory_was_right(executor, "memory");
        if (!ran) {
            require(bench, false, "a timed run");
            return 0;
        }
        best = MAX(best, (double)bytes / executor->seconds);
    }
    return best;
}

static void time_kernels(struct bench *bench, struct kernel_args args)
{
    struct arena *arena = &bench->arena;
    double copy = best_rate(bench, KERNEL_COUNT, args);
    printf("%-44s %.0f GB/s\n", "Copy within the GPU, reads plus writes", copy / 1e9);
    for (int variant = 0; variant < 4; variant++) {
        enum kernel kernel = variant % 2 ? KERNEL_VERIFY : KERNEL_FILL;
        args.downwards = variant / 2;
        double rate = best_rate(bench, kernel, args);
        judge(bench,
              text_format(arena, "Kernel %s, %s", kernel_name(kernel),
                          args.downwards ? "downwards" : "upwards"),
              text_format(arena, "%.0f GB/s, %.0f%% of that", rate / 1e9, 100 * rate / copy),
              "at least 90%", rate >= 0.9 * copy);
    }
    args.shard =
        (struct shard_view){{2, {1ULL << 30, 3584}, {28672, 1}}, 0, args.memory.size * 8, 2};
    for (enum kernel kernel = KERNEL_FILL_SHARD; kernel <= KERNEL_VERIFY_SHARD; kernel++)
        printf("Kernel %-37s %.0f GB/s\n", kernel_name(kernel),
               best_rate(bench, kernel, args) / 1e9);
}

// The host must find in a shard just what its own kernel would have put there.
static void compare_shards(struct bench *bench, struct kernel_args args)
{
    struct executor *executor = &bench->executor, host;
    executor_open_cpu(&bench->arena, &host);
    executor_allocate(&host, 1 << 18);
    bool same = true;
    for (uint32_t size = 1; size <= 16 && same; size *= 2) {
        args.memory = cells_first(args.memory, host.chunks.items[0].size);
        args.shard =
            (struct shard_view){{3, {7, 41, 57}, {1ULL << 33, 1000, 1}}, 12345, 7 * 41 * 57, size};
        struct kernel_args on_host = args;
        on_host.memory = host.chunks.items[0];
        same = executor_run(executor, KERNEL_FILL_SHARD, args, "a shard") &&
               !bench->cuda.download(on_host.memory.data, address_of(args.memory.data), host.bytes,
                                     NULL) &&
               !bench->cuda.synchronize() &&
               executor_run(&host, KERNEL_VERIFY_SHARD, on_host, "a shard");
    }
    require(bench, same, "the GPU and the host fill shards alike");
}

static void plant_faults(struct bench *bench, struct kernel_args args)
{
    struct executor *executor = &bench->executor;
    uint64_t where = args.memory.size / 3;
    struct memory_cell spoilt = fill_pattern_cell(&args.pattern, where);
    spoilt.high ^= 1ULL << 40;
    bool planted =
        executor_run(executor, KERNEL_FILL, args, "memory") &&
        !bench->cuda.upload(address_of(cells_at(args.memory, where)), &spoilt, sizeof spoilt, NULL);
    require(bench,
            planted && !executor_run(executor, KERNEL_VERIFY, args, "memory") &&
                executor->seen.report.wrong == 1 && executor->seen.report.where == where,
            "one planted bit is found");

    args.memory = cells_first(args.memory, 1);
    bool stopped = executor_begin(executor) &&
                   !(executor_launch(executor, KERNEL_FILL, args, 2) && executor_end(executor));
    require(bench, stopped && text_equal(executor->error.result, "failed"),
            "a block outside its span fails the check");
}

int main(int count, char **arguments)
{
    static struct bench bench;
    if (count > 1 && text_equal(arguments[1], "open")) {
        for (int i = 2; i < count; i++)
            if (!open_gpu(&bench, arguments[i]))
                return 1;
        return 0;
    }
    if (count > 1) {
        worker_discover(DISCOVERY_FOR_PLAN);
        return 0;
    }
    const struct machine *machine =
        machine_discover(&bench.arena, &(struct error){.arena = &bench.arena});
    if (!machine || machine->kind.visible.count == 0)
        return 1;
    bench.gpu = &machine->kind.gpus->gpus[machine->kind.visible.physical[0]];
    printf("%s, driver %s\n", bench.gpu->model, machine->driver);
    // With MIG there are GPUs that are not visible, and one process cannot open all instances.
    if (machine->kind.visible.count > 1 &&
        machine->kind.gpus->count == machine->kind.visible.count) {
        unsetenv("CUDA_VISIBLE_DEVICES");
        time_check_of_all(&bench, &machine->kind);
    }
    setenv("CUDA_VISIBLE_DEVICES", bench.gpu->uuid, 1);
    time_checks(&bench);

    uint64_t bytes = bench.gpu->memory ? MIN(TIMED_BYTES, bench.gpu->memory / 2) : TIMED_BYTES;
    if (!open_gpu(&bench, bench.gpu->uuid) || !executor_allocate(&bench.executor, bytes) ||
        !bench.executor.bytes) {
        require(&bench, false, "opening the GPU");
        return 1;
    }
    struct kernel_args args = {.memory = bench.executor.chunks.items[0],
                               .pattern = fill_pattern_scrambled(1)};
    time_kernels(&bench, args);
    compare_shards(&bench, args);
    plant_faults(&bench, args);
    return bench.failed;
}
