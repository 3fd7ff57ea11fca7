#include "cuda/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NVIDIA_VENDOR "0x10de"
#define DISPLAY_CLASS "0x03"
#define NVSWITCH_CLASS "0x0680"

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

const char *sysfs_hardware_root(void)
{
    const char *root = getenv("DPENGINE_FSROOT");
    return root ? root : "";
}

struct strings sysfs_list(struct arena *arena, const char *folder)
{
    struct strings names = {0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            LIST_ADD(arena, &names, text_format(arena, "%s", entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}

// The folders of NVIDIA's PCI devices whose class begins so.
static struct strings nvidia_devices(struct arena *arena, const char *root, const char *class)
{
    const char *bus = text_format(arena, "%s/sys/bus/pci/devices", root);
    struct strings addresses = sysfs_list(arena, bus), folders = {0};
    LIST_EACH (address, &addresses) {
        const char *folder = text_format(arena, "%s/%s", bus, *address);
        if (!text_equal(sysfs_line(arena, text_format(arena, "%s/vendor", folder)), NVIDIA_VENDOR))
            continue;
        const char *own = sysfs_line(arena, text_format(arena, "%s/class", folder));
        if (own && strncmp(own, class, strlen(class)) == 0)
            LIST_ADD(arena, &folders, folder);
    }
    return folders;
}

bool sysfs_has_gpu(struct arena *arena, const char *root)
{
    // WSL2's GPUs and a Jetson's are on no PCI bus.
    static const char *const nodes[] = {"nvidiactl", "dxg", "nvgpu"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (access(text_format(arena, "%s/dev/%s", root, nodes[i]), F_OK) == 0)
            return true;
    // One that has a working driver but no node here is another container's or a virtual machine's.
    struct strings gpus = nvidia_devices(arena, root, DISPLAY_CLASS);
    LIST_EACH (gpu, &gpus) {
        char link[PATH_MAX] = "";
        bool bound = readlink(text_format(arena, "%s/driver", *gpu), link, sizeof link - 1) > 0;
        if (!bound || !(text_equal(basename(link), "nvidia") || strstr(basename(link), "vfio")))
            return true;
    }
    return false;
}

bool sysfs_expects_nvlink(struct arena *arena, const char *root)
{
    const char *settings =
        read_small_file(arena, text_format(arena, "%s/proc/driver/nvidia/params", root));
    return !(settings && strstr(settings, "NvLinkDisable: 1")) &&
           nvidia_devices(arena, root, NVSWITCH_CLASS).count > 0;
}

// Every CUDA process has a device of the module nvidia_uvm open, which is loaded on first use.
bool sysfs_cuda_is_unused(struct arena *arena, const char *root)
{
    const char *users =
        sysfs_line(arena, text_format(arena, "%s/sys/module/nvidia_uvm/refcnt", root));
    return users
               ? text_equal(users, "0")
               : sysfs_line(arena, text_format(arena, "%s/sys/module/nvidia/refcnt", root)) != NULL;
}
