#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "tests/standin/standin.h"

static struct standin machine;
static struct stat description; // as it was when it was read

void out_of_memory(void)
{
    abort();
}

static _Noreturn void misdescribed(const char *word)
{
    fprintf(stderr, "the stand-in driver cannot read \"%s\"\n", word ? word : "");
    _exit(99);
}

static const char *next_word(char **line)
{
    const char *word = strsep(line, " ");
    if (!word)
        misdescribed("a line that ends early");
    return word;
}

static unsigned next_number(char **line)
{
    return (unsigned)strtoul(next_word(line), NULL, 10);
}

static struct standin_gpu *next_gpu(char **line)
{
    unsigned index = next_number(line);
    if (index >= (unsigned)machine.count)
        misdescribed("a GPU that is not there");
    return &machine.gpus[index];
}

static struct standin_gpu *add_gpu(unsigned mebibytes)
{
    if (machine.count == MOST_GPUS)
        misdescribed("so many GPUs");
    struct standin_gpu *gpu = &machine.gpus[machine.count];
    gpu->index = machine.count++;
    gpu->memory = (uint64_t)mebibytes << 20;
    return gpu;
}

static void read_gpus(char *line)
{
    unsigned count = next_number(&line), mebibytes = next_number(&line);
    const char *wiring = next_word(&line);
    for (unsigned i = 0; i < count; i++) {
        struct standin_gpu *gpu = add_gpu(mebibytes);
        snprintf(gpu->model, sizeof gpu->model, "%s", line ? line : "");
        gpu->wiring = !strcmp(wiring, "switch")  ? WIRING_SWITCH
                      : !strcmp(wiring, "pairs") ? WIRING_PAIRS
                                                 : WIRING_NONE;
    }
    machine.whole = machine.count;
}

static void read_mig(char *line)
{
    struct standin_gpu *parent = next_gpu(&line), *gpu = add_gpu(next_number(&line));
    parent->traits[TRAIT_MIG_MODE] = true;
    gpu->parent = parent;
    size_t length = strlen(memcpy(gpu->model, parent->model, sizeof gpu->model));
    snprintf(gpu->model + length, sizeof gpu->model - length, " MIG %s", next_word(&line));
}

static void read_process(char *line)
{
    struct standin_gpu *gpu = next_gpu(&line);
    struct standin_process *entry = &gpu->processes[gpu->process_count++ % MOST_PROCESSES];
    entry->process.pid = next_number(&line);
    entry->process.usedGpuMemory = (uint64_t)next_number(&line) << 20;
    snprintf(entry->kind, sizeof entry->kind, "%s", next_word(&line));
}

static void read_trait(char *line)
{
#define TRAIT_NAME(name, text) text,
    static const char *const names[] = {TRAITS(TRAIT_NAME)};
    bool all = line && strncmp(line, "all ", 4) == 0;
    struct standin_gpu *gpu = next_gpu(&line);
    const char *name = next_word(&line);
    size_t trait = 0;
    while (trait < TRAIT_COUNT && strcmp(names[trait], name) != 0)
        trait++;
    if (trait == TRAIT_COUNT)
        misdescribed(name);
    gpu->traits[trait] = line ? next_number(&line) : 1;
    for (int i = 0; all && i < machine.count; i++)
        machine.gpus[i].traits[trait] = gpu->traits[trait];
}

static void read_line(char *line)
{
    const char *word = next_word(&line);
    if (!strcmp(word, "gpus"))
        read_gpus(line);
    else if (!strcmp(word, "mig"))
        read_mig(line);
    else if (!strcmp(word, "process"))
        read_process(line);
    else if (!strcmp(word, "gpu"))
        read_trait(line);
    else if (!strcmp(word, "host"))
        machine.host = next_number(&line);
    else if (!strcmp(word, "fabric"))
        machine.clique = next_number(&line);
    else if (!strcmp(word, "driver"))
        machine.driver = next_number(&line);
    else if (!strcmp(word, "stall"))
        machine.stall_seconds = next_number(&line);
    else if (!strcmp(word, "iommu"))
        machine.iommu = !strcmp(next_word(&line), "hangs") ? IOMMU_HANGS : IOMMU_DROPS;
    else if (!strcmp(word, "nvml-error"))
        machine.nvml_error = next_number(&line);
    else if (!strcmp(word, "cuda-error"))
        machine.cuda_error = next_number(&line);
    else if (!strcmp(word, "nvml-hangs"))
        machine.nvml_hangs = true;
    else if (!strcmp(word, "log-nvml"))
        machine.logs_nvml = true;
    else if (*word)
        misdescribed(word);
}

struct standin *standin_machine(void)
{
    if (description.st_ino)
        return &machine;
    machine.driver = 580;
    const char *path = getenv("STANDIN_MACHINE");
    FILE *file = path ? fopen(path, "re") : NULL;
    if (!file || fstat(fileno(file), &description) != 0)
        misdescribed("$STANDIN_MACHINE");
    for (char line[256]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        read_line(line);
    }
    fclose(file);
    return &machine;
}

void standin_refresh(void)
{
    struct stat now;
    const char *path = getenv("STANDIN_MACHINE");
    for (int i = 0; i < machine.count; i++)
        if (machine.gpus[i].opened)
            return;
    if (!path || stat(path, &now) != 0 || !now.st_size ||
        (now.st_size == description.st_size &&
         !memcmp(&now.st_mtim, &description.st_mtim, sizeof now.st_mtim)))
        return;
    memset(&machine, 0, sizeof machine);
    description.st_ino = 0;
}

void standin_uuid_bytes(const struct standin_gpu *gpu, unsigned char *bytes)
{
    memset(bytes, 0xaa, 16);
    bytes[0] = (unsigned char)gpu->index;
    bytes[15] = (unsigned char)machine.host;
}

void standin_uuid_text(const struct standin_gpu *gpu, char *text, size_t size)
{
    snprintf(text, size, "%s-%02xaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaa%02x", gpu->parent ? "MIG" : "GPU",
             gpu->index, machine.host);
}

unsigned standin_capability(const struct standin_gpu *gpu)
{
    return gpu->traits[TRAIT_SM] ? gpu->traits[TRAIT_SM] : 90;
}

// The processes of one machine share what they must through files beside its description.
static const char *shared_file(const char *ending)
{
    static struct arena arena;
    return text_format(&arena, "%s.%s", getenv("STANDIN_MACHINE"), ending);
}

void standin_log(const char *format, ...)
{
    FILE *file = fopen(shared_file("log"), "ae");
    if (!file)
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(file, format, arguments);
    va_end(arguments);
    fclose(file);
}

static bool create(const char *ending, int flags)
{
    int file = open(shared_file(ending), O_WRONLY | O_CREAT | flags, 0600);
    return file >= 0 && close(file) == 0;
}

bool standin_strikes(const struct standin_gpu *gpu, enum trait trait)
{
    char ending[32];
    snprintf(ending, sizeof ending, "struck-%d-%d", gpu->index, trait);
    return gpu->traits[trait] == 1 || (gpu->traits[trait] && create(ending, O_EXCL));
}

void standin_hang(void)
{
    if (machine.stall_seconds)
        create("stall", O_TRUNC);
    for (;;)
        pause();
}

void standin_wait_out_stall(bool first_too)
{
    struct stat began;
    while (first_too && machine.stall_seconds && access(shared_file("stall"), F_OK) != 0)
        usleep(10000);
    if (machine.stall_seconds && stat(shared_file("stall"), &began) == 0) {
        began.st_mtim.tv_sec += machine.stall_seconds;
        clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &began.st_mtim, NULL);
    }
}
