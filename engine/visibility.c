#include "engine/visibility.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"

// A list being read, one entry at a time.
struct visible_walk {
    struct arena *arena;
    const struct visibility *visibility;
    const struct gpu_set *gpus;
    const char *origin; // what errors call the list
    uint8_t physical[MAX_GPUS];
    bool named[MAX_GPUS];
    uint32_t count;
    struct error *error;
};

static char *trimmed_copy(struct arena *arena, const char *start, size_t length)
{
    for (; length && isspace((unsigned char)*start); length--)
        start++;
    while (length && isspace((unsigned char)start[length - 1]))
        length--;
    return text_copy(arena, start, length);
}

static bool note_stop(const struct visible_walk *walk)
{
    if (!walk->count)
        return error_note(walk->error, "CUDA would stop at that entry, and show no GPU");
    return error_note(walk->error,
                      "CUDA would stop at that entry, and show only the %u GPU%s before it",
                      walk->count, text_plural(walk->count));
}

static bool refuse_entry(const struct visible_walk *walk, const char *entry)
{
    error_at(walk->error, walk->visibility->place, "%s has \"%s\", which is no GPU index or UUID",
             walk->origin, entry);
    int digits = (int)strspn(entry, DIGITS);
    if (digits)
        error_note(walk->error, "CUDA would read it as the one index %.*s", digits, entry);
    else
        note_stop(walk);
    if (strcasecmp(entry, "all") == 0)
        return error_help(walk->error, "%s %s to show every GPU",
                          walk->visibility->place.source ? "remove" : "unset", walk->origin);
    return error_help(walk->error, "list each GPU, with commas and no ranges: 0,1,2,3");
}

static bool find_uuid(const struct visible_walk *walk, const char *entry, int32_t *physical)
{
    uint32_t matches = 0;
    size_t length = strlen(entry);
    for (uint32_t i = 0; i < walk->gpus->count; i++) {
        const char *uuid = walk->gpus->gpus[i].uuid;
        if (!uuid || strncasecmp(uuid, entry, length) != 0)
            continue;
        *physical = (int32_t)i;
        if (!uuid[length])
            return true;
        matches++;
    }
    if (matches == 1 || walk->gpus->count == 0)
        return true;
    error_at(walk->error, walk->visibility->place, "%s has \"%s\", which %s", walk->origin, entry,
             matches ? "begins several GPUs' UUIDs" : "is the UUID of no GPU known on this host");
    note_stop(walk);
    return error_help(walk->error, "copy a whole UUID from `nvidia-smi -L`; a host in a cluster "
                                   "file must list it under uuids");
}

// Gives NO_GPU for an entry that ends the list.
static bool find_gpu(const struct visible_walk *walk, const char *entry, int32_t *physical)
{
    *physical = NO_GPU;
    if (strncasecmp(entry, "GPU-", 4) == 0 || strncasecmp(entry, "MIG-", 4) == 0)
        return entry[4] ? find_uuid(walk, entry, physical) : refuse_entry(walk, entry);

    const char *digits = entry + (*entry == '-' || *entry == '+');
    if (!*digits || digits[strspn(digits, DIGITS)])
        return refuse_entry(walk, entry);
    const struct gpu_list *order = walk->visibility->cuda_order;
    long index = strtol(entry, NULL, 10);
    if (index >= 0 && index < (long)(order ? order->count : walk->gpus->count))
        *physical = order ? order->physical[index] : (int32_t)index;
    return true;
}

static bool add_gpu(struct visible_walk *walk, const char *entry, int32_t physical)
{
    for (int32_t i = 0; i < (int32_t)walk->gpus->count; i++) {
        const struct gpu *gpu = &walk->gpus->gpus[i];
        if (gpu->partitioned || (i != physical && gpu->mig_parent != physical))
            continue;
        if (walk->named[i]) {
            error_at(walk->error, walk->visibility->place, "%s repeats a GPU with \"%s\"",
                     walk->origin, entry);
            error_note(walk->error, "CUDA would reject the whole list, and show no GPU");
            return error_help(walk->error, "name each GPU once");
        }
        walk->named[i] = true;
        walk->physical[walk->count++] = (uint8_t)i;
    }
    return true;
}

bool visibility_parse(struct arena *arena, const struct visibility *visibility,
                      const struct gpu_set *gpus, struct gpu_list *shown, struct error *error)
{
    struct visible_walk walk = {arena, visibility, gpus, .error = error};
    walk.origin = visibility->place.source ? "`visible`" : "CUDA_VISIBLE_DEVICES";
    const char *at = trimmed_copy(arena, visibility->text, strlen(visibility->text));
    if (strcasecmp(at, "none") == 0 || strcasecmp(at, "NoDevFiles") == 0)
        at = "";

    while (*(at += strspn(at, ", \t\n\r\v\f"))) {
        size_t length = strcspn(at, ",");
        const char *entry = trimmed_copy(arena, at, length);
        at += length;
        int32_t physical;
        if (!find_gpu(&walk, entry, &physical))
            return false;
        if (physical == NO_GPU)
            break;
        if (!add_gpu(&walk, entry, physical))
            return false;
    }
    *shown = (struct gpu_list){COPY_ARRAY(arena, walk.physical, walk.count), walk.count};
    return true;
}

bool visibility_narrow_local(struct arena *arena, struct cluster *cluster, const char *variable,
                             const struct gpu_list *cuda_order, struct error *error)
{
    if (!variable || cluster->local_host == NO_HOST)
        return true;
    struct host_kind kind = *cluster_kind(cluster, cluster->local_host);
    struct visibility visibility = {.text = variable, .cuda_order = cuda_order};
    struct gpu_list shown;
    if (!visibility_parse(arena, &visibility, kind.gpus, &shown, error))
        return false;

    uint8_t *both = NEW_ARRAY(arena, uint8_t, shown.count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < shown.count && kind.visible.count; i++)
        if (memchr(kind.visible.physical, shown.physical[i], kind.visible.count))
            both[count++] = shown.physical[i];
    kind.visible = (struct gpu_list){both, count};
    cluster->hosts.items[cluster->local_host].kind = cluster_add_kind(arena, cluster, kind);
    return true;
}

bool visibility_select(struct arena *arena, struct gpu_list visible,
                       const struct gpu_selection *selection, struct gpu_list *usable,
                       struct error *error)
{
    if (!selection->listed || !visible.count) {
        *usable = visible;
        return true;
    }
    uint8_t *physical = NEW_ARRAY(arena, uint8_t, selection->positions.count);
    uint32_t count = 0;
    while (count < selection->positions.count) {
        uint32_t position = selection->positions.items[count];
        if (position >= visible.count) {
            error_at(error, selection->place,
                     "`gpus` has position %u, but a host shows only %u GPU%s", position,
                     visible.count, text_plural(visible.count));
            return error_help(error, "positions count the visible GPUs, here from 0 to %u",
                              visible.count - 1);
        }
        physical[count++] = visible.physical[position];
    }
    *usable = (struct gpu_list){physical, count};
    return true;
}
