#include "workflow/audit/drain_target.h"

#include <string.h>
#include <strings.h>

#include "engine/host_name.h"

static bool begins(const char *text, const char *start)
{
    return !strncasecmp(text, start, strlen(start));
}

// A host may well be called gpu-01, so a UUID needs its first eight digits.
static bool is_uuid(const char *text)
{
    return (begins(text, "GPU-") || begins(text, "MIG-")) && !strchr(text, ':') &&
           strspn(text + 4, "0123456789abcdefABCDEF") == 8 && (!text[12] || text[12] == '-');
}

bool drain_target_parse(const struct context *context, const char *text,
                        struct drain_target *target, struct error *error)
{
    struct arena *arena = context->arena;
    *target = (struct drain_target){.typed = text};
    struct device_selector *selector = &target->selector;
    bool is_index = *text && !text[strspn(text, "0123456789,- ")],
         is_bare = is_index || is_uuid(text);
    if (begins(text, "gpu:") || begins(text, "cuda:")) {
        error_fail(error, STATUS_INPUT,
                   "\"%s\" is a device name, whose number depends on what is visible", text);
        return error_help(error, "write HOST:INDEX with nvidia-smi's index, such as localhost:0");
    }
    if (!device_selector_parse(context, is_bare ? text_format(arena, "localhost:%s", text) : text,
                               selector, error))
        return false;
    if (selector->gpu.uuid && selector->hosts.count > 1) {
        error_fail(error, STATUS_INPUT, "\"%s\" puts one GPU in several hosts", text);
        return error_help(error, "name the one host that has it");
    }
    target->says_this_machine =
        is_index || begins(text, "localhost:") || !strcasecmp(text, "localhost");
    if (selector->gpu.physical != NO_GPU && selector->hosts.count == 1 &&
        host_names_match(selector->hosts.items[0], context->host)) {
        // A broken driver is a reason to drain, and must not prevent it.
        const struct machine *machine = machine_discover(arena, &(struct error){.arena = arena});
        target->machine = machine && machine->kind.gpus->count ? machine : NULL;
    }
    if (is_bare && !is_index)
        selector->hosts.count = 0;
    return true;
}

static bool find_here(const struct context *context, struct drain_target *target)
{
    const struct gpu_set *set = target->machine ? target->machine->kind.gpus : NULL;
    struct device_ref *gpu = &target->selector.gpu, found = {0};
    uint32_t matches = 0;
    for (uint32_t i = 0; set && i < set->count; i++)
        if (set->gpus[i].uuid && begins(set->gpus[i].uuid, gpu->uuid)) {
            found = (struct device_ref){context->host, set->gpus[i].uuid, (int32_t)i};
            matches++;
        }
    if (matches == 1)
        *gpu = found;
    return matches == 1;
}

bool drain_target_locate(const struct context *context, struct store *store,
                         struct drain_target *target, struct error *error)
{
    struct device_selector *selector = &target->selector;
    if (!selector->gpu.uuid || selector->gpu.host) // a pool's file has located it
        return true;
    if (!find_here(context, target) && !device_selector_locate(store, selector, error))
        return false;
    if (selector->hosts.count)
        return true;
    if (!selector->gpu.host) {
        error_fail(error, STATUS_INPUT, "neither this machine nor the store knows %s",
                   target->typed);
        return error_help(error, "name its host too, as in HOST:%s", target->typed);
    }
    LIST_ADD(context->arena, &selector->hosts, selector->gpu.host);
    return true;
}

void drain_target_identify(const struct context *context, struct drain_target *target)
{
    struct device_ref *gpu = &target->selector.gpu;
    const struct gpu_set *set = target->machine ? target->machine->kind.gpus : NULL;
    if (set && !gpu->uuid && (uint32_t)gpu->physical < set->count)
        *gpu = (struct device_ref){context->host, set->gpus[gpu->physical].uuid, gpu->physical};
}

// A GPU that has fallen off the bus is known to the store alone.
bool drain_target_exists(const struct context *context, struct store *store,
                         const struct drain_target *target, struct error *error)
{
    const struct device_selector *selector = &target->selector;
    struct device_ref gpu = selector->gpu;
    if (gpu.uuid && target->machine && !device_ref_is_on(gpu, context->host)) {
        error_fail(error, STATUS_INPUT, "this machine has no GPU that is %s alone", gpu.uuid);
        return error_help(error, "`nvidia-smi -L` lists its UUIDs");
    }
    if (gpu.uuid || gpu.physical == NO_GPU)
        return true;
    uint32_t *counts = NEW_ARRAY(context->arena, uint32_t, selector->hosts.count);
    if (!store_count_gpus(store, &selector->hosts, counts, error))
        return false;
    for (size_t i = 0; i < selector->hosts.count; i++) {
        uint32_t count = MAX(counts[i], target->machine ? target->machine->kind.gpus->count : 0);
        if (!count || (uint32_t)gpu.physical < count)
            continue;
        error_fail(error, STATUS_INPUT, "%s has no GPU %d", selector->hosts.items[i], gpu.physical);
        return error_help(error, "give an index from 0 to %u, as nvidia-smi shows it", count - 1);
    }
    return true;
}
