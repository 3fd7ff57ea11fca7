#include "workflow/audit/device_selector.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "config/cluster.h"

static bool read_hosts(const struct context *context, const char *list, struct strings *hosts,
                       struct error *error)
{
    struct strings typed = {0};
    if (!hostlist_expand(context->arena, list, (struct place){0}, &typed, error))
        return false;
    struct device_filter seen = {0};
    LIST_EACH (name, &typed) {
        const char *host = strcasecmp(*name, "localhost") ? *name : context->host;
        if (device_filter_add_host(context->arena, &seen, host))
            LIST_ADD(context->arena, hosts, host);
    }
    return true;
}

static bool read_gpu(struct arena *arena, const char *text, struct device_ref *gpu,
                     struct error *error)
{
    uint64_t index;
    text = gpu_uuid_with_prefix(arena, text);
    if (isalpha((unsigned char)*text)) {
        gpu->physical = UNKNOWN_GPU;
        if ((gpu->uuid = uuid_read(arena, text, (struct place){0}, error)))
            return true;
    } else if (!strchr(text, ',') &&
               units_parse_count(text, (struct place){0}, 0, MAX_GPUS - 1, &index, error)) {
        gpu->physical = (int32_t)index;
        return true;
    }
    error_fail(error, STATUS_INPUT, "\"%s\" is not one GPU's index or UUID", text);
    return error_help(error, "give an index from 0 to %d or a UUID, as `nvidia-smi -L` shows",
                      MAX_GPUS - 1);
}

bool device_selector_parse(const struct context *context, const char *text,
                           struct device_selector *selector, struct error *error)
{
    *selector = (struct device_selector){.gpu.physical = NO_GPU};
    const char *colon = strchr(text, ':');
    const char *hosts = colon ? text_copy(context->arena, text, (size_t)(colon - text)) : text;
    return read_hosts(context, hosts, &selector->hosts, error) &&
           (!colon || read_gpu(context->arena, colon + 1, &selector->gpu, error));
}

bool device_selector_locate(struct store *store, struct device_selector *selector,
                            struct error *error)
{
    return !selector->gpu.uuid || store_locate_gpu(store, &selector->gpu, error);
}

struct device_filter device_selector_filter(struct arena *arena,
                                            const struct device_selector *selector)
{
    struct device_filter filter = {.gpu = selector->gpu};
    LIST_EACH (host, &selector->hosts)
        device_filter_add_host(arena, &filter, *host);
    return filter;
}

bool device_selector_parse_options(const struct context *context, const char *host, const char *gpu,
                                   struct device_selector *selector, struct error *error)
{
    *selector = (struct device_selector){.gpu.physical = NO_GPU};
    if (host && gpu && (strchr(host, ':') || strchr(gpu, ':'))) {
        error_fail(error, STATUS_INPUT, "--host %s and --gpu %s overlap", host, gpu);
        return error_help(error, "write --host HOSTS --gpu GPU, or only --gpu HOSTS:GPU");
    }
    if (gpu && strchr(gpu, ':'))
        return device_selector_parse(context, gpu, selector, error);
    return (!host || device_selector_parse(context, host, selector, error)) &&
           (!gpu || read_gpu(context->arena, gpu, &selector->gpu, error));
}
