// What each kernel's threads do. This is compiled for GPUs, and for the host.
#pragma once

#include "cuda/kernels/arithmetic.h"
#include "cuda/kernels/patterns.h"

// The wrong values that one thread saw. They are added up once, so that even memory that is wrong
// throughout does not queue every thread behind one atomic counter for each cell.
struct mismatches {
    uint32_t count;
    uint64_t where;
    struct memory_cell expected, found;
};

PORTABLE void count_if_different(struct mismatches *mismatches, uint64_t where,
                                 struct memory_cell expected, struct memory_cell found)
{
    if (((expected.low ^ found.low) | (expected.high ^ found.high)) && mismatches->count++ == 0) {
        mismatches->where = where;
        mismatches->expected = expected;
        mismatches->found = found;
    }
}

PORTABLE struct mismatches no_mismatches(void)
{
    struct mismatches none = {0, 0, {0, 0}, {0, 0}};
    return none;
}

PORTABLE void finish_thread(const struct kernel_args *args, struct thread_position at,
                            struct mismatches mismatches)
{
    struct kernel_report *report = kernel_reports_at(kernel_reports_exactly(args->report, 1), 0);
    if (mismatches.count && add_atomically(&report->wrong, mismatches.count) == 0) {
        report->where = mismatches.where;
        report->multiprocessor = at.multiprocessor;
        report->expected = mismatches.expected;
        report->found = mismatches.found;
    }
    if (at.thread == 0)
        add_atomically(&report->blocks_finished, 1);
}

// One block's part of the memory.
struct block_range {
    struct cells cells;
    uint64_t first_cell;
    bool downwards;
};

PORTABLE struct block_range block_range_of(const struct kernel_args *args,
                                           struct thread_position at)
{
    uint64_t passed = (uint64_t)at.block * BLOCK_CELLS;
    uint64_t left = cells_from(args->memory, passed).size;
    uint64_t size = left < BLOCK_CELLS ? left : (uint64_t)BLOCK_CELLS;
    struct block_range range = {args->downwards ? cells_last(cells_first(args->memory, left), size)
                                                : cells_subspan(args->memory, passed, size),
                                args->first_cell + (args->downwards ? left - size : passed),
                                args->downwards};
    return range;
}

PORTABLE struct memory_cell *block_range_cell(struct block_range range, uint32_t step)
{
    struct cells_iterator start =
        range.downwards ? cells_rbegin(range.cells) : cells_begin(range.cells);
    return in_device_memory(cells_get(cells_advance(start, step)));
}

PORTABLE uint64_t block_range_number(struct block_range range, uint32_t step)
{
    return range.first_cell + (range.downwards ? (uint32_t)range.cells.size - 1 - step : step);
}

PORTABLE void fill_body(const struct kernel_args *args, struct thread_position at)
{
    struct block_range range = block_range_of(args, at);
    for (uint32_t step = at.thread; step < range.cells.size; step += at.threads)
        *block_range_cell(range, step) =
            fill_pattern_cell(&args->pattern, block_range_number(range, step));
    finish_thread(args, at, no_mismatches());
}

// Whether all of a thread's cells in a whole range are right. With no branch between them,
// several loads are under way at once, which is what keeps the memory busy.
PORTABLE bool all_cells_match(const struct kernel_args *args, struct block_range range,
                              struct thread_position at)
{
    struct cells cells = cells_exactly(range.cells, BLOCK_CELLS);
    uint64_t differences = 0;
    uint32_t turns = BLOCK_CELLS / at.threads;
    UNROLLED
    for (uint32_t turn = 0; turn < turns; turn++) {
        uint32_t step = turn * at.threads + at.thread;
        struct memory_cell found = *in_device_memory(cells_at(cells, step));
        struct memory_cell expected = fill_pattern_cell(&args->pattern, range.first_cell + step);
        differences |= (found.low ^ expected.low) | (found.high ^ expected.high);
    }
    return differences == 0;
}

PORTABLE void verify_body(const struct kernel_args *args, struct thread_position at)
{
    struct block_range range = block_range_of(args, at);
    struct mismatches mismatches = no_mismatches();
    range.downwards = false; // both passes must give a thread the same cells
    bool whole = range.cells.size == BLOCK_CELLS;
    if (!whole || !all_cells_match(args, range, at)) {
        for (uint32_t step = at.thread; step < range.cells.size; step += at.threads) {
            uint64_t number = block_range_number(range, step);
            count_if_different(&mismatches, number, fill_pattern_cell(&args->pattern, number),
                               *block_range_cell(range, step));
        }
        // A cell that read wrongly only the first time still counts, though its value is gone.
        if (whole && mismatches.count == 0) {
            mismatches.count = 1;
            mismatches.where = range.first_cell;
        }
    }
    finish_thread(args, at, mismatches);
}

PORTABLE void fill_shard_body(const struct kernel_args *args, struct thread_position at)
{
    struct block_range range = block_range_of(args, at);
    for (uint32_t step = at.thread; step < range.cells.size; step += at.threads)
        *block_range_cell(range, step) = shard_cell(args, block_range_number(range, step));
    finish_thread(args, at, no_mismatches());
}

PORTABLE void verify_shard_body(const struct kernel_args *args, struct thread_position at)
{
    struct block_range range = block_range_of(args, at);
    struct mismatches mismatches = no_mismatches();
    for (uint32_t step = at.thread; step < range.cells.size; step += at.threads) {
        struct memory_cell found = *block_range_cell(range, step);
        uint64_t number = block_range_number(range, step);
        count_if_different(&mismatches, number, shard_cell(args, number), found);
    }
    finish_thread(args, at, mismatches);
}

// Every warp does the same sums, so that the host need do them only once.
PORTABLE void arithmetic_body(const struct kernel_args *args, struct thread_position at)
{
    uint32_t lane = at.thread % WARP_LANES;
    struct lane_digests digests = compute_digests(args->seed, lane);
    struct const_words expected =
        const_words_subspan(args->digests, lane * ARITHMETIC_UNITS, ARITHMETIC_UNITS);
    struct mismatches mismatches = no_mismatches();
    UNROLLED
    for (uint32_t unit = 0; unit < ARITHMETIC_UNITS; unit++) {
        struct memory_cell right = {*const_words_at(expected, unit), 0},
                           found = {digests.of[unit], 0};
        count_if_different(&mismatches, unit, right, found);
    }
    if (at.thread == 0)
        *bytes_at(args->visited, at.multiprocessor) = 1;
    finish_thread(args, at, mismatches);
}
