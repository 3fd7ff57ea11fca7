// The parts of libcuda.so.1 and libnvidia-ml.so.1 that dpengine uses. They are declared here so
// that building needs no toolkit; `make check-declarations` compares them with NVIDIA's headers.
#pragma once

#include "base/error.h"

#define CUDA_LIBRARY "libcuda.so.1"
#define NVML_LIBRARY "libnvidia-ml.so.1"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DRIVER_CONSTANT(name, value, theirs) name = (value),
#define DRIVER_FUNCTION(name, symbol, parameters) unsigned(*name) parameters;
// NOLINTEND(bugprone-macro-parentheses)

#define CUDA_CONSTANTS(X)                                                            \
    X(CUDA_OUT_OF_MEMORY, 2, CUDA_ERROR_OUT_OF_MEMORY)                               \
    X(CUDA_UNAVAILABLE, 46, CUDA_ERROR_DEVICE_UNAVAILABLE)                           \
    X(CUDA_NO_DEVICE, 100, CUDA_ERROR_NO_DEVICE)                                     \
    X(CUDA_INVALID_DEVICE, 101, CUDA_ERROR_INVALID_DEVICE)                           \
    X(CUDA_NOT_LICENSED, 102, CUDA_ERROR_DEVICE_NOT_LICENSED)                        \
    X(CUDA_BAD_ECC, 214, CUDA_ERROR_ECC_UNCORRECTABLE)                               \
    X(CUDA_BAD_NVLINK, 220, CUDA_ERROR_NVLINK_UNCORRECTABLE)                         \
    X(CUDA_CONTAINED, 226, CUDA_ERROR_CONTAINED)                                     \
    X(CUDA_ILLEGAL_ADDRESS, 700, CUDA_ERROR_ILLEGAL_ADDRESS)                         \
    X(CUDA_TIMED_OUT, 702, CUDA_ERROR_LAUNCH_TIMEOUT)                                \
    X(CUDA_ASSERTED, 710, CUDA_ERROR_ASSERT)                                         \
    X(CUDA_FIRST_EXCEPTION, 714, CUDA_ERROR_HARDWARE_STACK_ERROR)                    \
    X(CUDA_LAST_EXCEPTION, 719, CUDA_ERROR_LAUNCH_FAILED)                            \
    X(CUDA_NOT_PERMITTED, 800, CUDA_ERROR_NOT_PERMITTED)                             \
    X(CUDA_NOT_READY, 802, CUDA_ERROR_SYSTEM_NOT_READY)                              \
    X(CUDA_FIRST_MPS_ERROR, 805, CUDA_ERROR_MPS_CONNECTION_FAILED)                   \
    X(CUDA_LAST_MPS_ERROR, 810, CUDA_ERROR_MPS_CLIENT_TERMINATED)                    \
    X(CUDA_UNKNOWN, 999, CUDA_ERROR_UNKNOWN)                                         \
    X(CUDA_MULTIPROCESSORS, 16, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)            \
    X(CUDA_HAS_WATCHDOG, 17, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT)                \
    X(CUDA_INTEGRATED, 18, CU_DEVICE_ATTRIBUTE_INTEGRATED)                           \
    X(CUDA_MEMORY_KILOHERTZ, 36, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)              \
    X(CUDA_MEMORY_BUS_BITS, 37, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)         \
    X(CUDA_CACHE_BYTES, 38, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)                       \
    X(CUDA_RESIDENT_THREADS, 39, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) \
    X(CUDA_MAJOR, 75, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)                  \
    X(CUDA_MINOR, 76, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
enum { CUDA_CONSTANTS(DRIVER_CONSTANT) };

typedef unsigned long long cuda_address;
typedef struct CUctx_st *cuda_context;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;
typedef struct {
    char bytes[16];
} cuda_uuid;

// Each returns 0, or an error's number.
#define CUDA_FUNCTIONS(X)                                                                   \
    X(init, cuInit, (unsigned))                                                             \
    X(error_name, cuGetErrorName, (unsigned, const char **))                                \
    X(error_text, cuGetErrorString, (unsigned, const char **))                              \
    X(device_count, cuDeviceGetCount, (int *))                                              \
    X(device, cuDeviceGet, (int *, int))                                                    \
    X(uuid, cuDeviceGetUuid_v2, (cuda_uuid *, int))                                         \
    X(name, cuDeviceGetName, (char *, int, int))                                            \
    X(attribute, cuDeviceGetAttribute, (int *, unsigned, int))                              \
    X(can_reach_peer, cuDeviceCanAccessPeer, (int *, int, int))                             \
    X(open_context, cuDevicePrimaryCtxRetain, (cuda_context *, int))                        \
    X(use_context, cuCtxSetCurrent, (cuda_context))                                         \
    X(synchronize, cuCtxSynchronize, (void))                                                \
    X(enable_peer, cuCtxEnablePeerAccess, (cuda_context, unsigned))                         \
    X(disable_peer, cuCtxDisablePeerAccess, (cuda_context))                                 \
    X(load_module, cuModuleLoadData, (cuda_module *, const void *))                         \
    X(function, cuModuleGetFunction, (cuda_function *, cuda_module, const char *))          \
    X(launch, cuLaunchKernel,                                                               \
      (cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
       cuda_stream, void **, void **))                                                      \
    X(memory_info, cuMemGetInfo_v2, (size_t *, size_t *))                                   \
    X(allocate, cuMemAlloc_v2, (cuda_address *, size_t))                                    \
    X(allocate_pinned, cuMemAllocHost_v2, (void **, size_t))                                \
    X(upload, cuMemcpyHtoDAsync_v2, (cuda_address, const void *, size_t, cuda_stream))      \
    X(download, cuMemcpyDtoHAsync_v2, (void *, cuda_address, size_t, cuda_stream))          \
    X(copy, cuMemcpyPeerAsync,                                                              \
      (cuda_address, cuda_context, cuda_address, cuda_context, size_t, cuda_stream))        \
    X(new_event, cuEventCreate, (cuda_event *, unsigned))                                   \
    X(record_event, cuEventRecord, (cuda_event, cuda_stream))                               \
    X(milliseconds, cuEventElapsedTime, (float *, cuda_event, cuda_event))

struct cuda {
    CUDA_FUNCTIONS(DRIVER_FUNCTION)
};

#define NVML_CONSTANTS(X)                                                                 \
    X(NVML_INVALID_ARGUMENT, 2, NVML_ERROR_INVALID_ARGUMENT)                              \
    X(NVML_NOT_SUPPORTED, 3, NVML_ERROR_NOT_SUPPORTED)                                    \
    X(NVML_NO_PERMISSION, 4, NVML_ERROR_NO_PERMISSION)                                    \
    X(NVML_TOO_SMALL, 7, NVML_ERROR_INSUFFICIENT_SIZE)                                    \
    X(NVML_NOT_LOADED, 9, NVML_ERROR_DRIVER_NOT_LOADED)                                   \
    X(NVML_NO_SUCH_FUNCTION, 13, NVML_ERROR_FUNCTION_NOT_FOUND)                           \
    X(NVML_LOST, 15, NVML_ERROR_GPU_IS_LOST)                                              \
    X(NVML_NEEDS_RESET, 16, NVML_ERROR_RESET_REQUIRED)                                    \
    X(NVML_BLOCKED, 17, NVML_ERROR_OPERATING_SYSTEM)                                      \
    X(NVML_TEXT_SIZE, 96, NVML_DEVICE_UUID_V2_BUFFER_SIZE)                                \
    X(NVML_UNCORRECTED, 1, NVML_MEMORY_ERROR_TYPE_UNCORRECTED)                            \
    X(NVML_SINCE_RESET, 0, NVML_VOLATILE_ECC)                                             \
    X(NVML_NUMA_NODES, 0, NVML_AFFINITY_SCOPE_NODE)                                       \
    X(NVML_ONE_SWITCH, 10, NVML_TOPOLOGY_SINGLE)                                          \
    X(NVML_SWITCHES, 20, NVML_TOPOLOGY_MULTIPLE)                                          \
    X(NVML_ONE_BRIDGE, 30, NVML_TOPOLOGY_HOSTBRIDGE)                                      \
    X(NVML_ONE_NODE, 40, NVML_TOPOLOGY_NODE)                                              \
    X(NVML_TO_SWITCH, 2, NVML_NVLINK_DEVICE_TYPE_SWITCH)                                  \
    X(NVML_TO_UNKNOWN, 0xff, NVML_NVLINK_DEVICE_TYPE_UNKNOWN)                             \
    X(NVML_OVER_NVLINK, 2, NVML_P2P_CAPS_INDEX_NVLINK)                                    \
    X(NVML_FABRIC_READY, 3, NVML_GPU_FABRIC_STATE_COMPLETED)                              \
    X(NVML_FABRIC_NARROW_AT, 0, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW)            \
    X(NVML_FABRIC_BAD_ROUTE_AT, 4, NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY)     \
    X(NVML_FABRIC_FLAG_MASK, 3, NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_UNHEALTHY)        \
    X(NVML_FABRIC_FLAG_IS_SET, 1, NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_UNHEALTHY_TRUE)       \
    X(NVML_ANYONE_MAY_COMPUTE, 0, NVML_COMPUTEMODE_DEFAULT)                               \
    X(NVML_MULTIPROCESSOR_CLOCK, 1, NVML_CLOCK_SM)                                        \
    X(NVML_XID_EVENTS, 8, nvmlEventTypeXidCriticalError)                                  \
    X(NVML_LINK_INACTIVE, 0, NVML_NVLINK_STATE_INACTIVE)                                  \
    X(NVML_32_BITS, 1, NVML_VALUE_TYPE_UNSIGNED_INT)                                      \
    X(NVML_LONG, 2, NVML_VALUE_TYPE_UNSIGNED_LONG)                                        \
    X(NVML_64_BITS, 3, NVML_VALUE_TYPE_UNSIGNED_LONG_LONG)                                \
    X(NVML_FIELD_ALL_LINKS_REPLAYS, 52, NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL)      \
    X(NVML_FIELD_ALL_LINKS_RECOVERIES, 59, NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL) \
    X(NVML_FIELD_ALL_LINKS_SPEED, 90, NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON)               \
    X(NVML_FIELD_PCIE_REPLAYS, 94, NVML_FI_DEV_PCIE_REPLAY_COUNTER)                       \
    X(NVML_FIELD_LINK_REPLAYS, 161, NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY)                   \
    X(NVML_FIELD_LINK_RECOVERIES, 162, NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY)              \
    X(NVML_FIELD_LINK_SPEED, 164, NVML_FI_DEV_NVLINK_GET_SPEED)                           \
    X(NVML_FIELD_LINK_STATE, 165, NVML_FI_DEV_NVLINK_GET_STATE)                           \
    X(NVML_FIELD_PCIE_FATAL_ERRORS, 180, NVML_FI_DEV_PCIE_COUNT_FATAL_ERROR)              \
    X(NVML_FIELD_LINK5_BAD_PACKETS, 208, NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS)             \
    X(NVML_FIELD_LINK5_RECOVERIES, 215, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS)    \
    X(NVML_FIELD_RECOVERY_ACTION, 230, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)               \
    X(NVML_RESET, 1, NVML_GPU_RECOVERY_ACTION_GPU_RESET)                                  \
    X(NVML_REBOOT, 2, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT)                               \
    X(NVML_STOP_PEER_COPIES, 3, NVML_GPU_RECOVERY_ACTION_DRAIN_P2P)                       \
    X(NVML_DRAIN_AND_RESET, 4, NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET)                  \
    X(NVML_UTILISATION_SAMPLES, 1, NVML_GPU_UTILIZATION_SAMPLES)                          \
    X(NVML_HARDWARE_SLOWDOWN, 0x08, nvmlClocksThrottleReasonHwSlowdown)                   \
    X(NVML_SOFTWARE_THERMAL, 0x20, nvmlClocksEventReasonSwThermalSlowdown)                \
    X(NVML_HARDWARE_THERMAL, 0x40, nvmlClocksThrottleReasonHwThermalSlowdown)             \
    X(NVML_POWER_BRAKE, 0x80, nvmlClocksThrottleReasonHwPowerBrakeSlowdown)
enum { NVML_CONSTANTS(DRIVER_CONSTANT) };

// More than any GPU has; asking about one that it lacks is a harmless error.
#define MAX_NVLINKS 36

typedef struct nvmlDevice_st *nvml_device;
typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvml_pci;
typedef struct {
    unsigned long long total, free, used;
} nvml_memory;
typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} nvml_memory_parts;
typedef struct {
    unsigned gpu, memory;
} nvml_utilisation;
typedef struct {
    unsigned long long timeStamp; // in microseconds since 1970
    union {
        unsigned uiVal;
        unsigned long long ullVal;
    } sampleValue;
} nvml_sample;
typedef struct {
    unsigned gpuUtilization, memoryUtilization;
    unsigned long long maxMemoryUsage;
    unsigned long long time, startTime; // in milliseconds, and in microseconds since 1970
    unsigned isRunning, reserved[5];
} nvml_accounting;
typedef struct {
    unsigned pid;
    unsigned long long usedGpuMemory;
    unsigned gpuInstanceId, computeInstanceId;
} nvml_process;
typedef struct {
    unsigned version;
    unsigned char clusterUuid[16];
    unsigned status, cliqueId;
    unsigned char state;
    unsigned healthMask;
} nvml_fabric;
typedef struct {
    unsigned version;
    unsigned long long counts[11];
    unsigned bThresholdExceeded;
} nvml_sram;
typedef struct {
    unsigned version, bChannelRepairPending, bTpcRepairPending;
} nvml_repairs;
typedef struct {
    unsigned fieldId, scopeId;
    long long timestamp, latencyUsec;
    unsigned valueType, nvmlReturn;
    union {
        unsigned uiVal;
        unsigned long long ullVal;
    } value;
} nvml_field;
typedef struct nvmlEventSet_st *nvml_events;
typedef struct {
    nvml_device device;
    unsigned long long eventType, eventData;
    unsigned gpuInstanceId, computeInstanceId;
} nvml_event;

#define NVML_VERSION_OF(type, number) ((unsigned)sizeof(type) | (number) << 24)
#define NVML_FABRIC_VERSION NVML_VERSION_OF(nvml_fabric, 2U)
#define NVML_MEMORY_PARTS_VERSION NVML_VERSION_OF(nvml_memory_parts, 2U)
#define NVML_SRAM_VERSION NVML_VERSION_OF(nvml_sram, 1U)
#define NVML_REPAIRS_VERSION NVML_VERSION_OF(nvml_repairs, 1U)

#define NVML_FUNCTIONS(X)                                                                       \
    X(init, nvmlInit_v2, (void))                                                                \
    X(driver_version, nvmlSystemGetDriverVersion, (char *, unsigned))                           \
    X(count, nvmlDeviceGetCount_v2, (unsigned *))                                               \
    X(device, nvmlDeviceGetHandleByIndex_v2, (unsigned, nvml_device *))                         \
    X(uuid, nvmlDeviceGetUUID, (nvml_device, char *, unsigned))                                 \
    X(name, nvmlDeviceGetName, (nvml_device, char *, unsigned))                                 \
    X(pci, nvmlDeviceGetPciInfo_v3, (nvml_device, nvml_pci *))                                  \
    X(memory, nvmlDeviceGetMemoryInfo, (nvml_device, nvml_memory *))                            \
    X(memory_parts, nvmlDeviceGetMemoryInfo_v2, (nvml_device, nvml_memory_parts *))             \
    X(utilisation, nvmlDeviceGetUtilizationRates, (nvml_device, nvml_utilisation *))            \
    X(samples, nvmlDeviceGetSamples,                                                            \
      (nvml_device, unsigned, unsigned long long, unsigned *, unsigned *, nvml_sample *))       \
    X(accounting_is_on, nvmlDeviceGetAccountingMode, (nvml_device, unsigned *))                 \
    X(accounted_pids, nvmlDeviceGetAccountingPids, (nvml_device, unsigned *, unsigned *))       \
    X(accounting, nvmlDeviceGetAccountingStats, (nvml_device, unsigned, nvml_accounting *))     \
    X(energy, nvmlDeviceGetTotalEnergyConsumption, (nvml_device, unsigned long long *))         \
    X(power, nvmlDeviceGetPowerUsage, (nvml_device, unsigned *))                                \
    X(near_cpus, nvmlDeviceGetCpuAffinity, (nvml_device, unsigned, unsigned long *))            \
    X(near_memory, nvmlDeviceGetMemoryAffinity,                                                 \
      (nvml_device, unsigned, unsigned long *, unsigned))                                       \
    X(pci_path, nvmlDeviceGetTopologyCommonAncestor, (nvml_device, nvml_device, unsigned *))    \
    X(peer_status, nvmlDeviceGetP2PStatus, (nvml_device, nvml_device, unsigned, unsigned *))    \
    X(link_is_up, nvmlDeviceGetNvLinkState, (nvml_device, unsigned, unsigned *))                \
    X(link_end, nvmlDeviceGetNvLinkRemotePciInfo_v2, (nvml_device, unsigned, nvml_pci *))       \
    X(link_end_type, nvmlDeviceGetNvLinkRemoteDeviceType, (nvml_device, unsigned, unsigned *))  \
    X(fabric, nvmlDeviceGetGpuFabricInfoV, (nvml_device, nvml_fabric *))                        \
    X(mig_mode, nvmlDeviceGetMigMode, (nvml_device, unsigned *, unsigned *))                    \
    X(mig_slots, nvmlDeviceGetMaxMigDeviceCount, (nvml_device, unsigned *))                     \
    X(mig_device, nvmlDeviceGetMigDeviceHandleByIndex, (nvml_device, unsigned, nvml_device *))  \
    X(computing, nvmlDeviceGetComputeRunningProcesses_v2,                                       \
      (nvml_device, unsigned *, nvml_process *))                                                \
    X(mps_clients, nvmlDeviceGetMPSComputeRunningProcesses_v2,                                  \
      (nvml_device, unsigned *, nvml_process *))                                                \
    X(drawing, nvmlDeviceGetGraphicsRunningProcesses_v2,                                        \
      (nvml_device, unsigned *, nvml_process *))                                                \
    X(compute_mode, nvmlDeviceGetComputeMode, (nvml_device, unsigned *))                        \
    X(fields, nvmlDeviceGetFieldValues, (nvml_device, int, nvml_field *))                       \
    X(new_events, nvmlEventSetCreate, (nvml_events *))                                          \
    X(watch, nvmlDeviceRegisterEvents, (nvml_device, unsigned long long, nvml_events))          \
    X(next_event, nvmlEventSetWait_v2, (nvml_events, nvml_event *, unsigned))                   \
    X(retirement_is_pending, nvmlDeviceGetRetiredPagesPendingStatus, (nvml_device, unsigned *)) \
    X(sram, nvmlDeviceGetSramEccErrorStatus, (nvml_device, nvml_sram *))                        \
    X(repairs, nvmlDeviceGetRepairStatus, (nvml_device, nvml_repairs *))                        \
    X(clock, nvmlDeviceGetClockInfo, (nvml_device, unsigned, unsigned *))                       \
    X(best_clock, nvmlDeviceGetMaxClockInfo, (nvml_device, unsigned, unsigned *))               \
    X(ecc_errors, nvmlDeviceGetTotalEccErrors,                                                  \
      (nvml_device, unsigned, unsigned, unsigned long long *))                                  \
    X(remapped_rows, nvmlDeviceGetRemappedRows,                                                 \
      (nvml_device, unsigned *, unsigned *, unsigned *, unsigned *))                            \
    X(pcie_width, nvmlDeviceGetCurrPcieLinkWidth, (nvml_device, unsigned *))                    \
    X(best_pcie_width, nvmlDeviceGetMaxPcieLinkWidth, (nvml_device, unsigned *))                \
    X(best_pcie_generation, nvmlDeviceGetMaxPcieLinkGeneration, (nvml_device, unsigned *))      \
    X(throttling, nvmlDeviceGetCurrentClocksThrottleReasons, (nvml_device, unsigned long long *))

struct nvml {
    bool is_absent; // after nvml_start has failed: there is no library, or no driver behind it
    const char *(*error_text)(unsigned);
    NVML_FUNCTIONS(DRIVER_FUNCTION)
};

// An older driver may lack a function.
#define NVML(nvml, function, ...) \
    ((nvml)->function ? (nvml)->function(__VA_ARGS__) : NVML_NO_SUCH_FUNCTION)

// Whether there is a sign of a driver, working or not. It starts nothing, so it cannot hang.
bool driver_is_present(void);

// Only workers may call these. Both fail with STATUS_SYSTEM; CUDA is loaded but not yet started.
bool cuda_load(struct cuda *cuda, struct error *error);
bool nvml_start(struct nvml *nvml, struct error *error);

// One of the NVML_FIELD constants; `link` is 0 for a field of the whole GPU. False if the driver or
// the GPU lacks it.
bool nvml_read_field(const struct nvml *nvml, nvml_device device, unsigned field, unsigned link,
                     uint64_t *value);

// What cuda_describe adds to error 802, whose own words name no cause.
#define FABRIC_MANAGER_IS_DOWN ", so the NVLink fabric manager is not running or not ready"
// "out of memory (CUDA_ERROR_OUT_OF_MEMORY)".
const char *cuda_describe(struct arena *arena, const struct cuda *cuda, unsigned code);
// "8f6c2a10-...", as in the UUIDs of GPUs after their "GPU-" or "MIG-".
const char *uuid_text(struct arena *arena, const void *bytes);
// Whether CUDA's device is the one with this UUID.
bool cuda_device_is(struct arena *arena, const struct cuda *cuda, int device, const char *uuid);
