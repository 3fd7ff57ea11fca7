// A stand-in for NVIDIA's two libraries, in one file under both names. It presents the machine that
// the file $STANDIN_MACHINE describes (see tests/support/standin.h), and runs the real kernel
// bodies on the host.
#pragma once

#include "cuda/driver.h"

#define FAULTS(X)                                 \
    X(FLIPPED_BIT, "flipped-bit")                 \
    X(STUCK_ADDRESS, "stuck-address")             \
    X(WRONG_PRODUCT, "wrong-product")             \
    X(NEVER_RUNS, "never-runs")                   \
    X(TRAP, "trap")                               \
    X(HANG, "hang")                               \
    X(CRASH, "crash")                             \
    X(NO_START, "no-start")                       \
    X(START_HANG, "start-hang")                   \
    X(PROHIBITED, "prohibited")                   \
    X(NO_FABRIC, "no-fabric")                     \
    X(NO_PINNING, "no-pinning")                   \
    X(NO_PEER_COPY, "no-peer-copy")               \
    X(NARROW_NVLINK, "narrow-nvlink")             \
    X(LOST, "lost")                               \
    X(LOST_UNDER_LOAD, "lost-under-load")         \
    X(OUT_OF_MEMORY, "out-of-memory")             \
    X(EXCLUSIVE, "exclusive")                     \
    X(ECC, "ecc")                                 \
    X(OLD_ECC, "old-ecc")                         \
    X(REMAP_FAILED, "remap-failed")               \
    X(LAST_CELL, "last-cell")                     \
    X(BAD_UPLOAD, "bad-upload")                   \
    X(BAD_DOWNLOAD, "bad-download")               \
    X(BAD_PEER_COPY, "bad-peer-copy")             \
    X(PEER_HANG, "peer-hang")                     \
    X(LINK_DROPS, "link-drops")                   \
    X(LINK_DOWN, "link-down")                     \
    X(LINKS_DOWN, "links-down")                   \
    X(NARROW_PCIE, "narrow-pcie")                 \
    X(HOT, "hot")                                 \
    X(SLOW, "slow")                               \
    X(VERY_SLOW, "very-slow")                     \
    X(NO_CODE, "no-code")                         \
    X(IDLE_MULTIPROCESSOR, "idle-multiprocessor") \
    X(HIDDEN, "hidden")                           \
    X(FAST, "fast")                               \
    X(UNIFIED, "unified")                         \
    X(MIG_MODE, "mig-mode")
#define FAULT_CONSTANT(name, text) FAULT_##name,
enum fault { FAULTS(FAULT_CONSTANT) FAULT_COUNT };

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
    bool faults[FAULT_COUNT];
    struct standin_process processes[MOST_PROCESSES];
    unsigned process_count;

    // What this process has done with it.
    uint64_t allocated;
    bool has_run, working;
    unsigned error; // once set, all that follows fails with it
    double clock;   // seconds that the work would have taken
    bool peers[MOST_GPUS];
};

struct standin {
    struct standin_gpu gpus[MOST_GPUS];
    int count, whole;
    unsigned host, clique;
    unsigned nvml_error, cuda_error;
    bool nvml_hangs;
};

struct standin *standin_machine(void);
void standin_uuid_bytes(const struct standin_gpu *gpu, unsigned char *bytes);
void standin_uuid_text(const struct standin_gpu *gpu, char *text, size_t size);
// Adds a line to the file $STANDIN_MACHINE.log.
void standin_log(const char *format, ...) PRINTF_LIKE(1, 2);
_Noreturn void standin_hang(void);

// The kernels are compiled to call this for fmaf.
float standin_fmaf(float a, float b, float c);

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define STANDIN_DECLARE(name, symbol, parameters) unsigned symbol parameters;
CUDA_FUNCTIONS(STANDIN_DECLARE)
NVML_FUNCTIONS(STANDIN_DECLARE)
const char *nvmlErrorString(unsigned code);
// For tests/gpu/, so that it too can be tried without a GPU.
unsigned cuMemcpyDtoDAsync_v2(cuda_address to, cuda_address from, size_t size, cuda_stream stream);
