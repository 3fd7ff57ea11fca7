#include "cuda/sysfs.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *read_small_file(struct arena *arena, const char *path)
{
    char buffer[4096];
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    ssize_t size = read(file, buffer, sizeof buffer);
    close(file);
    return size < 0 ? NULL : text_copy(arena, buffer, size);
}

char *sysfs_line(struct arena *arena, const char *path)
{
    char *text = read_small_file(arena, path);
    return strsep(&text, "\n");
}

// One number, or in cpu.max a quota and its period. "max" is no limit.
static void apply_limit(struct arena *arena, const char *folder, const char *file, uint64_t *limit)
{
    const char *line = sysfs_line(arena, text_format(arena, "%s/%s", folder, file));
    char *end = NULL;
    uint64_t amount = line ? strtoull(line, &end, 10) : 0;
    uint64_t period = amount ? strtoull(end, NULL, 10) : 0;
    if (amount)
        *limit = MIN(*limit, period ? amount * 1000 / period : amount);
}

void sysfs_apply_limits(struct arena *arena, const char *root, struct host_kind *kind)
{
    char *lines = read_small_file(arena, text_format(arena, "%s/proc/self/cgroup", root));
    for (char *group; (group = strsep(&lines, "\n"));) {
        strsep(&group, ":");
        const char *controller = strsep(&group, ":");
        if (!group || (*controller && !text_equal(controller, "memory")))
            continue;
        if (text_equal(group, "/"))
            *group = '\0';
        // A group is bound by each of its ancestors too.
        for (char *cut = strchr(group, '\0'); cut; cut = strrchr(group, '/')) {
            *cut = '\0';
            const char *folder =
                text_format(arena, "%s/sys/fs/cgroup/%s%s", root, controller, group);
            apply_limit(arena, folder, *controller ? "memory.limit_in_bytes" : "memory.max",
                        &kind->memory);
            if (!*controller)
                apply_limit(arena, folder, "cpu.max", &kind->cpus);
        }
    }
}

uint64_t sysfs_physical_memory(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t sysfs_available_memory(struct arena *arena, const char *root)
{
    static const char key[] = "MemAvailable:";
    const char *text = read_small_file(arena, text_format(arena, "%s/proc/meminfo", root));
    const char *line = text ? strstr(text, key) : NULL;
    struct host_kind kind = {.memory = line ? strtoull(line + strlen(key), NULL, 10) << 10 : 0};
    sysfs_apply_limits(arena, root, &kind);
    return kind.memory;
}

struct pci_device {
    const char *name;
    const char
        *path; // through each bridge from the top: "/sys/devices/pci0000:3a/0000:3a:00.0/..."
    const char *numa;
    uint32_t users;
};

struct pci_devices {
    LIST_FIELDS(struct pci_device);
};

static bool locate(struct arena *arena, const char *link, struct pci_device *device)
{
    char path[PATH_MAX];
    if (!realpath(link, path))
        return false;
    device->path = text_format(arena, "%s/", path);
    device->numa = sysfs_line(arena, text_format(arena, "%s/numa_node", path));
    return true;
}

static struct pci_devices cards_of_class(struct arena *arena, const char *root, const char *class)
{
    struct pci_devices cards = {0};
    const char *folder = text_format(arena, "%s/sys/class/%s/", root, class);
    glob_t found = {0};
    glob(text_format(arena, "%s*/device", folder), 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = found.gl_pathv[i] + strlen(folder);
        struct pci_device card = {.name = text_copy(arena, name, strcspn(name, "/"))};
        if (locate(arena, found.gl_pathv[i], &card))
            LIST_ADD(arena, &cards, card);
    }
    globfree(&found);
    return cards;
}

// Sharing a bridge counts for more than sharing a NUMA node.
static uint32_t nearness(const struct pci_device *a, const struct pci_device *b)
{
    uint32_t shared = 0;
    for (size_t i = 0; a->path[i] && a->path[i] == b->path[i]; i++)
        shared += a->path[i] == '/';
    return 2 * shared + text_equal(a->numa, b->numa);
}

void sysfs_find_nics(struct arena *arena, const char *root, const char *const *addresses,
                     struct gpu *gpus, uint32_t count)
{
    struct pci_devices cards = cards_of_class(arena, root, "infiniband");
    if (cards.count == 0)
        cards = cards_of_class(arena, root, "net");
    for (uint32_t i = 0; i < count; i++) {
        struct pci_device gpu, *best = NULL;
        if (!addresses[i] ||
            !locate(arena, text_format(arena, "%s/sys/bus/pci/devices/%s", root, addresses[i]),
                    &gpu))
            continue;
        LIST_EACH (card, &cards) {
            int gain = best ? (int)nearness(&gpu, card) - (int)nearness(&gpu, best) : 1;
            if (gain > 0 || (gain == 0 && card->users < best->users))
                best = card;
        }
        if (best) {
            gpus[i].nic = best->name;
            best->users++;
        }
    }
}
