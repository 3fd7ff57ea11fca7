// The kernels, and the one argument that they all take.
#pragma once

#include "cuda/kernels/span.h"
#include "engine/layout.h"

#define KERNELS(X)                       \
    X(KERNEL_FILL, fill)                 \
    X(KERNEL_VERIFY, verify)             \
    X(KERNEL_FILL_SHARD, fill_shard)     \
    X(KERNEL_VERIFY_SHARD, verify_shard) \
    X(KERNEL_ARITHMETIC, arithmetic)

#define KERNEL_CONSTANT(constant, name) constant,
enum kernel { KERNELS(KERNEL_CONSTANT) KERNEL_COUNT };

enum {
    BLOCK_THREADS = 256,
    BLOCK_CELLS = 4096, // of memory, for each block
    WARP_LANES = 32,
    MAX_MULTIPROCESSORS = 1024,
};

// Memory is read and written in these, since each is one access on a GPU.
struct __attribute__((aligned(16))) memory_cell {
    uint64_t low, high;
};

// What kernels report. It starts as zeros, which say that nothing ran.
struct kernel_report {
    uint64_t blocks_finished;
    uint64_t wrong;
    // One of the wrong values.
    uint64_t where; // a cell's number, or an arithmetic unit
    uint64_t multiprocessor;
    struct memory_cell expected, found;
};

DEFINE_SPANS(cells, struct memory_cell)
DEFINE_SPANS(words, uint64_t)
DEFINE_SPANS(kernel_reports, struct kernel_report)

// Cell n holds base + n x step, in each half. With an odd step no two cells are alike, and with
// none all are. The complement of such a pattern is another, so one kernel serves for them all.
struct fill_pattern {
    struct memory_cell base, step;
};

enum arithmetic_unit {
    ARITHMETIC_INTEGER,
    ARITHMETIC_SINGLE,
    ARITHMETIC_DOUBLE,
    ARITHMETIC_TENSOR,
    ARITHMETIC_UNITS
};

// A rank's part of a tensor.
struct shard_view {
    struct layout layout; // has a dimension at least
    uint64_t offset;      // of its first element in the whole tensor
    uint64_t elements;
    uint32_t element_size; // 1, 2, 4, 8 or 16
};

struct kernel_args {
    struct kernel_reports report; // exactly one
    uint64_t seed;                // of shards and arithmetic

    struct cells memory;
    uint64_t first_cell; // the number of the span's first cell, in all the memory or in the shard
    bool downwards;
    struct fill_pattern pattern;
    struct shard_view shard;

    struct const_words digests; // ARITHMETIC_UNITS for each lane, as the host computed them
    struct bytes visited;       // set for each multiprocessor that computed
};

// Where a thread is.
struct thread_position {
    uint32_t block, thread, threads;
    uint32_t multiprocessor;
};
