#include "cuda/driver.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

bool driver_is_present(void)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_LAZY);
    if (library) {
        dlclose(library);
        return true;
    }
    // The loader names a file that it found by its whole path.
    const char *why = dlerror();
    return strncmp(why, NVML_LIBRARY ":", strlen(NVML_LIBRARY ":")) != 0 ||
           access("/dev/nvidiactl", F_OK) == 0;
}

bool cuda_load(struct cuda *cuda, struct error *error)
{
    void *library = dlopen(CUDA_LIBRARY, RTLD_LAZY);
    if (!library)
        return error_fail(error, STATUS_SYSTEM, "%s", dlerror());

#define BINDING(name, symbol, parameters) {#symbol, &cuda->name},
    const struct {
        const char *symbol;
        void *pointer;
    } bindings[] = {CUDA_FUNCTIONS(BINDING)};
    for (size_t i = 0; i < COUNT_OF(bindings); i++) {
        void *function = dlsym(library, bindings[i].symbol);
        if (!function)
            return error_fail(error, STATUS_SYSTEM, "%s is older than release 470: it lacks %s",
                              CUDA_LIBRARY, bindings[i].symbol);
        memcpy(bindings[i].pointer, &function, sizeof function);
    }
    return true;
}

bool nvml_start(struct nvml *nvml, struct error *error)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_LAZY);
    nvml->is_absent = true;
    if (!library)
        return error_fail(error, STATUS_SYSTEM, "%s", dlerror());

#define BIND(name, symbol, parameters) nvml->name = dlsym(library, #symbol);
    NVML_FUNCTIONS(BIND)
    nvml->error_text = dlsym(library, "nvmlErrorString");
    if (!nvml->init || !nvml->error_text)
        return error_fail(error, STATUS_SYSTEM, "%s lacks NVML's functions", NVML_LIBRARY);
    unsigned code = nvml->init();
    nvml->is_absent = code == NVML_NOT_LOADED;
    return code == 0 || error_fail(error, STATUS_SYSTEM, "NVML does not start: %s (error %u)",
                                   nvml->error_text(code), code);
}

bool nvml_read_field(const struct nvml *nvml, nvml_device device, unsigned field, unsigned link,
                     uint64_t *value)
{
    nvml_field needed_memory = {.fieldId = field, .scopeId = link};
    if (NVML(nvml, fields, device, 1, &needed_memory) != 0 || needed_memory.nvmlReturn != 0)
        return false;
    bool wide = needed_memory.valueType == NVML_LONG || needed_memory.valueType == NVML_64_BITS;
    *value = wide ? needed_memory.value.ullVal : needed_memory.value.uiVal;
    return true;
}

const char *cuda_describe(struct arena *arena, const struct cuda *cuda, unsigned code)
{
    const char *name = NULL, *text = NULL;
    if (cuda->error_name(code, &name) != 0 || cuda->error_text(code, &text) != 0)
        return text_format(arena, "CUDA error %u", code);
    return text_format(arena, "%s (%s)%s", text, name,
                       code == CUDA_NOT_READY ? FABRIC_MANAGER_IS_DOWN : "");
}

const char *uuid_text(struct arena *arena, const void *bytes)
{
    struct text text = {.arena = arena};
    for (int i = 0; i < 16; i++) {
        bool dash = i == 4 || i == 6 || i == 8 || i == 10;
        text_add_format(&text, "%s%02x", dash ? "-" : "", ((const uint8_t *)bytes)[i]);
    }
    return text_string(&text);
}

bool cuda_device_is(struct arena *arena, const struct cuda *cuda, int device, const char *uuid)
{
    cuda_uuid own;
    return uuid && cuda->uuid(&own, device) == 0 && strstr(uuid, uuid_text(arena, own.bytes));
}
