// Times the parsers in one process: device names, and cluster and request files of several sizes.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/units.h"
#include "config/cluster.h"
#include "config/request.h"
#include "config/source.h"

enum { NAME_ROUNDS = 25, NAMES_PER_ROUND = 1000000, FILE_ROUNDS = 7 };

static const char device_name[] = "/job:worker/replica:3/task:0/cpu:0";

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double name_nanoseconds(bool typed)
{
    const char *volatile text = device_name;
    struct error error = {0};
    double best = 1e9;
    for (int round = 0; round < NAME_ROUNDS; round++) {
        double start = cpu_seconds();
        for (int i = 0; i < NAMES_PER_ROUND; i++) {
            struct device_name name;
            if (!(typed ? device_name_parse_typed(text, (struct place){0}, &name, &error)
                        : device_name_parse(text, &name)) ||
                name.replica != 3)
                abort();
        }
        double seconds = cpu_seconds() - start;
        best = MIN(best, seconds);
    }
    return best * 1e9 / NAMES_PER_ROUND;
}

static void write_racks(struct text *text, int hosts)
{
    text_add_string(text, "levels: [pod, rack]\ndefaults:\n  cpus: 224\n  memory: 2TiB\n"
                          "  gpus: {count: 8, model: H100, memory: 80GiB, nvlink: all}\nhosts:\n");
    for (int rack = 0; rack < hosts / 32; rack++)
        text_add_format(text, "  - names: gpu[%06d-%06d]\n    at: {pod: p%d, rack: r%d}\n",
                        32 * rack, 32 * rack + 31, rack / 16, rack);
}

static void write_different_hosts(struct text *text, int hosts)
{
    text_add_string(text, "hosts:\n");
    for (int i = 0; i < hosts; i++)
        text_add_format(text,
                        "  - {names: n%d, memory: %dMiB, gpus: {count: 4, uuids: "
                        "[GPU-a%d, GPU-b%d, GPU-c%d, GPU-d%d]}}\n",
                        i, 500000 + i, i, i, i, i);
}

static void write_jobs(struct text *text, int jobs)
{
    text_add_string(text, "name: many\njobs:\n");
    for (int i = 0; i < jobs; i++)
        text_add_format(text, "  - {name: j%d, memory: 10GiB, mesh: {shape: [2, 4]}}\n", i);
}

static void write_rules(struct text *text, int rules)
{
    text_add_format(text, "name: many\njobs: [{name: w, tasks: %d}]\nrules:\n", rules);
    for (int i = 0; i < rules; i++)
        text_add_format(text, "  - {match: /job:w/task:%d, device: /gpu:%d, hosts: n%d}\n", i,
                        i % 8, i / 8);
}

static double file_milliseconds(const struct text *text, bool cluster)
{
    double best = 1e9;
    for (int round = 0; round < FILE_ROUNDS; round++) {
        struct arena arena = {0};
        struct error error = {.arena = &arena};
        double start = cpu_seconds();
        const struct source *source =
            source_from_bytes(&arena, "bench", text->bytes, text->length, &error);
        if (!source || !(cluster ? !!cluster_read(&arena, source, "login", &error)
                                 : !!request_read(&arena, source, &error))) {
            fprintf(stderr, "%s\n", error.message);
            exit(1);
        }
        double seconds = cpu_seconds() - start;
        best = MIN(best, seconds);
        arena_free(&arena);
    }
    return best * 1e3;
}

int main(void)
{
    static const struct {
        const char *items;
        void (*write)(struct text *, int);
        int count;
        bool cluster;
    } files[] = {
        {"hosts, listed by rack", write_racks, 16384, true},
        {"hosts, each different", write_different_hosts, 10000, true},
        {"jobs", write_jobs, 10000, false},
        {"rules", write_rules, 10000, false},
    };
    printf("\nParsing %s (CPU time, best of %d rounds)\n\n", device_name, NAME_ROUNDS);
    printf("| Grammar  |   ns |\n| -------- | ---: |\n");
    printf("| strict   | %4.1f |\n", name_nanoseconds(false));
    printf("| as typed | %4.1f |\n", name_nanoseconds(true));

    printf("\nParsing files (CPU time, best of %d rounds)\n\n", FILE_ROUNDS);
    printf("| %-30s |     Size |     ms |\n", "File");
    printf("| ------------------------------ | -------: | -----: |\n");
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        for (int count = files[i].count; count <= 10 * files[i].count; count *= 10) {
            struct arena arena = {0};
            struct text text = {.arena = &arena};
            files[i].write(&text, count);
            printf("| %-30s | %8s | %6.1f |\n",
                   text_format(&arena, "%s %s", units_count(&arena, count), files[i].items),
                   units_size(&arena, text.length), file_milliseconds(&text, files[i].cluster));
            arena_free(&arena);
        }
    }
    return 0;
}
