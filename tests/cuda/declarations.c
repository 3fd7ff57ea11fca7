// Compiles only if cuda/driver.h agrees with NVIDIA's headers: `make check-declarations`.
#include "cuda/driver.h"

#ifdef WITH_NVIDIA_HEADERS

#include <cuda.h>
// It then declares every version of each function under its own name.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#define SAME_CONSTANT(name, value, theirs) _Static_assert((long)(name) == (long)(theirs), #name);
CUDA_CONSTANTS(SAME_CONSTANT)
NVML_CONSTANTS(SAME_CONSTANT)
_Static_assert(NVML_FABRIC_VERSION == nvmlGpuFabricInfo_v2, "the fabric's version");
_Static_assert(NVML_MEMORY_PARTS_VERSION == nvmlMemory_v2, "the memory's version");
_Static_assert(NVML_SRAM_VERSION == nvmlEccSramErrorStatus_v1, "the SRAM status's version");
_Static_assert(NVML_REPAIRS_VERSION == nvmlRepairStatus_v1, "the repair status's version");
_Static_assert(MAX_NVLINKS >= NVML_NVLINK_MAX_LINKS, "NVLinks");
_Static_assert(NVML_TEXT_SIZE >= NVML_DEVICE_NAME_V2_BUFFER_SIZE, "names");

#define SAME_FIELD(ours, theirs, field)                                                \
    _Static_assert(sizeof(ours) == sizeof(theirs) &&                                   \
                       offsetof(ours, field) == offsetof(theirs, field) &&             \
                       __builtin_types_compatible_p(__typeof__(((ours *)0)->field),    \
                                                    __typeof__(((theirs *)0)->field)), \
                   #ours "." #field)
SAME_FIELD(cuda_uuid, CUuuid, bytes);
SAME_FIELD(nvml_pci, nvmlPciInfo_t, domain);
SAME_FIELD(nvml_pci, nvmlPciInfo_t, bus);
SAME_FIELD(nvml_pci, nvmlPciInfo_t, device);
SAME_FIELD(nvml_memory, nvmlMemory_t, total);
SAME_FIELD(nvml_memory, nvmlMemory_t, used);
SAME_FIELD(nvml_memory_parts, nvmlMemory_v2_t, version);
SAME_FIELD(nvml_memory_parts, nvmlMemory_v2_t, used);
SAME_FIELD(nvml_utilisation, nvmlUtilization_t, gpu);
SAME_FIELD(nvml_sample, nvmlSample_t, timeStamp);
SAME_FIELD(nvml_sample, nvmlSample_t, sampleValue.uiVal);
SAME_FIELD(nvml_accounting, nvmlAccountingStats_t, time);
SAME_FIELD(nvml_accounting, nvmlAccountingStats_t, startTime);
SAME_FIELD(nvml_accounting, nvmlAccountingStats_t, isRunning);
SAME_FIELD(nvml_process, nvmlProcessInfo_v2_t, pid);
SAME_FIELD(nvml_process, nvmlProcessInfo_v2_t, usedGpuMemory);
SAME_FIELD(nvml_fabric, nvmlGpuFabricInfo_v2_t, version);
SAME_FIELD(nvml_fabric, nvmlGpuFabricInfo_v2_t, clusterUuid);
SAME_FIELD(nvml_fabric, nvmlGpuFabricInfo_v2_t, status);
SAME_FIELD(nvml_fabric, nvmlGpuFabricInfo_v2_t, cliqueId);
SAME_FIELD(nvml_fabric, nvmlGpuFabricInfo_v2_t, state);
SAME_FIELD(nvml_fabric, nvmlGpuFabricInfo_v2_t, healthMask);
SAME_FIELD(nvml_sram, nvmlEccSramErrorStatus_v1_t, bThresholdExceeded);
SAME_FIELD(nvml_repairs, nvmlRepairStatus_v1_t, bChannelRepairPending);
SAME_FIELD(nvml_repairs, nvmlRepairStatus_v1_t, bTpcRepairPending);
SAME_FIELD(nvml_field, nvmlFieldValue_t, fieldId);
SAME_FIELD(nvml_field, nvmlFieldValue_t, scopeId);
SAME_FIELD(nvml_field, nvmlFieldValue_t, valueType);
SAME_FIELD(nvml_field, nvmlFieldValue_t, nvmlReturn);
SAME_FIELD(nvml_field, nvmlFieldValue_t, value.uiVal);
SAME_FIELD(nvml_field, nvmlFieldValue_t, value.ullVal);
SAME_FIELD(nvml_event, nvmlEventData_t, eventData);

// With the structures shown to be alike, theirs stand for ours in each prototype.
#define cuda_uuid CUuuid
#define nvml_pci nvmlPciInfo_t
#define nvml_memory nvmlMemory_t
#define nvml_memory_parts nvmlMemory_v2_t
#define nvml_utilisation nvmlUtilization_t
#define nvml_sample nvmlSample_t
#define nvml_accounting nvmlAccountingStats_t
#define nvml_process nvmlProcessInfo_v2_t
#define nvml_fabric nvmlGpuFabricInfoV_t
#define nvml_sram nvmlEccSramErrorStatus_t
#define nvml_repairs nvmlRepairStatus_t
#define nvml_field nvmlFieldValue_t
#define nvml_event nvmlEventData_t

#define SAME_PROTOTYPE(name, symbol, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(symbol), unsigned parameters), #symbol);
CUDA_FUNCTIONS(SAME_PROTOTYPE)
NVML_FUNCTIONS(SAME_PROTOTYPE)

#endif
