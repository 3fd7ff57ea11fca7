// A stand-in for NVIDIA's two libraries, in one file under both names. It presents the machine that
// the file $STANDIN_MACHINE describes (see tests/support/standin.h), and interprets the PTX that it
// is given.
#pragma once

#include "cuda/driver.h"

// What a GPU may be like. Each is 0 unless the description gives it, and 1 unless that has a
// number.
#define TRAITS(X)                                                                             \
    X(SM, "sm") /* its compute capability, if not 90 */                                       \
    X(FAST, "fast")                                                                           \
    X(UNIFIED, "unified")                                                                     \
    X(MIG_MODE, "mig-mode")                                                                   \
    X(HIDDEN, "hidden")                                                                       \
    X(BARE_UUID, "bare-uuid")                                                                 \
    X(GARBLED_NAME, "garbled-name")                                                           \
    X(EXCLUSIVE, "exclusive")                                                                 \
    X(PROHIBITED, "prohibited")                                                               \
    X(NO_CODE, "no-code")                                                                     \
    X(NO_PINNING, "no-pinning")                                                               \
    X(NO_PEER_COPY, "no-peer-copy")                                                           \
    X(OUT_OF_MEMORY, "out-of-memory")                                                         \
    X(IDLE_MULTIPROCESSOR, "idle-multiprocessor")                                             \
    /* Wrong results. */                                                                      \
    X(FLIPPED_BIT, "flipped-bit")                                                             \
    X(STUCK_ADDRESS, "stuck-address")                                                         \
    X(LAST_CELL, "last-cell")                                                                 \
    X(WRONG_PRODUCT, "wrong-product")                                                         \
    X(WRONG_TENSOR, "wrong-tensor")                                                           \
    X(NEVER_RUNS, "never-runs")                                                               \
    X(TRAP, "trap")                                                                           \
    X(BAD_UPLOAD, "bad-upload")                                                               \
    X(BAD_DOWNLOAD, "bad-download")                                                           \
    X(BAD_PEER_COPY, "bad-peer-copy")                                                         \
    X(BAD_NVLINK, "bad-nvlink") /* copies through the host are right */                       \
    /* Errors. */                                                                             \
    X(START_ERROR, "start-error") /* its code */                                              \
    X(OPEN_ERROR, "open-error")   /* its code */                                              \
    X(LOST, "lost")                                                                           \
    X(LOST_UNDER_LOAD, "lost-under-load")                                                     \
    /* These happen every time, or with a number above 1 in one process only. */              \
    X(START_HANG, "start-hang")                                                               \
    X(OPEN_HANG, "open-hang")                                                                 \
    X(HANG, "hang")                                                                           \
    X(PEER_HANG, "peer-hang")                                                                 \
    X(EXIT_HANG, "exit-hang")                                                                 \
    X(WATCHDOG, "watchdog")                                                                   \
    X(CRASH, "crash")                                                                         \
    /* What NVML says. */                                                                     \
    X(ECC, "ecc")                                                                             \
    X(OLD_ECC, "old-ecc")                                                                     \
    X(REMAP_FAILED, "remap-failed")                                                           \
    X(REMAP_PENDING, "remap-pending")                                                         \
    X(RETIREMENT_PENDING, "retirement-pending")                                               \
    X(REPAIR_PENDING, "repair-pending")                                                       \
    X(SRAM_WORN, "sram-worn")                                                                 \
    X(RECOVERY_ACTION, "recovery-action")                                                     \
    X(FABRIC_STATUS, "fabric-status")                                                         \
    X(FABRIC_HEALTH, "fabric-health") /* the mask */                                          \
    X(XID, "xid")                     /* raised by the first kernel */                        \
    X(PCIE_REPLAYS, "pcie-replays")   /* these four count up under load */                    \
    X(PCIE_FATAL, "pcie-fatal")                                                               \
    X(NVLINK_REPLAYS, "nvlink-replays")                                                       \
    X(NVLINK_RECOVERIES, "nvlink-recoveries")                                                 \
    X(LINK_DROPS, "link-drops")                                                               \
    X(LINKS_DOWN, "links-down") /* how many */                                                \
    X(LINKS_ASLEEP, "links-asleep")                                                           \
    /* What it is doing. */                                                                   \
    X(BUSY, "busy")     /* its utilisation */                                                 \
    X(WORKED, "worked") /* so many seconds ago, for as long as its samples go back */         \
    X(NO_SAMPLES, "no-samples")                                                               \
    X(JOULES, "joules")         /* that work has taken, besides its idle power */             \
    X(ACCOUNTING, "accounting") /* it is turned on */                                         \
    X(LAST_ENDED, "last-ended") /* seconds ago, in the record of accounting */                \
    /* Speed. */                                                                              \
    X(LINK_SPEED, "link-speed")   /* in MB/s as NVML gives it, if not an H100's */            \
    X(NVLINK_RATE, "nvlink-rate") /* of copies in GB/s, if not 60% of what the links allow */ \
    X(NARROW_PCIE, "narrow-pcie")                                                             \
    X(HOT, "hot")                                                                             \
    X(PACE, "pace")   /* of memory and copies, in percent */                                  \
    X(CLOCK, "clock") /* of the multiprocessors, in percent */
#define TRAIT_CONSTANT(name, text) TRAIT_##name,
enum trait { TRAITS(TRAIT_CONSTANT) TRAIT_COUNT };

// What an IOMMU does to a GPU's direct writes to another over PCIe.
enum iommu { IOMMU_PASSES, IOMMU_DROPS, IOMMU_HANGS };

enum { MOST_GPUS = 32, MOST_PROCESSES = 128 };
enum wiring { WIRING_NONE, WIRING_PAIRS, WIRING_SWITCH };

struct standin_process {
    nvml_process process;
    char kind[16];
};

// It is NVML's handle, and CUDA's context.
struct standin_gpu {
    int index;
    struct standin_gpu *parent;
    char model[NVML_TEXT_SIZE];
    uint64_t memory;
    enum wiring wiring;
    unsigned traits[TRAIT_COUNT];
    struct standin_process processes[MOST_PROCESSES];
    unsigned process_count;

    // What this process has done with it.
    uint64_t allocated;
    bool opened, has_run, has_used_nvlink, working, watched;
    unsigned error; // once set, all that follows fails with it
    double clock;   // seconds that the work would have taken
    bool peers[MOST_GPUS];
};

struct standin {
    struct standin_gpu gpus[MOST_GPUS];
    int count, whole;
    unsigned host, clique, driver;
    unsigned stall_seconds; // for which a hang keeps every process from starting or opening
    enum iommu iommu;
    unsigned nvml_error, cuda_error;
    bool nvml_hangs, logs_nvml;
};

struct standin *standin_machine(void);
// Reads the description again if it has changed, unless this process has used CUDA.
void standin_refresh(void);
// The error with which NVML refuses any question about this device, or 0.
unsigned standin_nvml_refusal(nvml_device device);
void standin_uuid_bytes(const struct standin_gpu *gpu, unsigned char *bytes);
void standin_uuid_text(const struct standin_gpu *gpu, char *text, size_t size);
// Adds a line to the file $STANDIN_MACHINE.log.
void standin_log(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void standin_hang(void);
// Whether a trait such as TRAIT_HANG takes effect now.
bool standin_strikes(const struct standin_gpu *gpu, enum trait trait);
// With `first_too` it also waits for the first stall to begin, so that no process gets by in time.
void standin_wait_out_stall(bool first_too);
unsigned standin_capability(const struct standin_gpu *gpu);
// Of all its live NVLinks together, in bytes a second.
double standin_nvlink_speed(const struct standin_gpu *gpu);

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define STANDIN_DECLARE(name, symbol, parameters) unsigned symbol parameters;
CUDA_FUNCTIONS(STANDIN_DECLARE)
NVML_FUNCTIONS(STANDIN_DECLARE)
const char *nvmlErrorString(unsigned code);
// For NVIDIA's Python binding.
unsigned nvmlInitWithFlags(unsigned flags);
unsigned nvmlShutdown(void);
unsigned nvmlDeviceGetAccountingBufferSize(nvml_device device, unsigned *size);
unsigned nvmlDeviceGetIndex(nvml_device device, unsigned *index);
unsigned nvmlDeviceGetComputeRunningProcesses_v3(nvml_device device, unsigned *count,
                                                 nvml_process *out);
unsigned nvmlDeviceGetGraphicsRunningProcesses_v3(nvml_device device, unsigned *count,
                                                  nvml_process *out);
// For tests/gpu/, so that it too can be tried without a GPU.
unsigned cuMemcpyDtoDAsync_v2(cuda_address to, cuda_address from, size_t size, cuda_stream stream);
