// What each kernel's threads do. This is compiled for GPUs, and for the host.
#pragma once

#include "cuda/kernels/arithmetic.h"
#include "cuda/kernels/patterns.h"

// The wrong values that one thread saw. They are added up once, so that even memory that is wrong
// throughout does not queue every thread behind one atomic counter for each cell.
struct mistakes {
    uint32_t count;
    uint64_t where;
    struct cell expected, found;
};

PORTABLE void note_unless_equal(struct mistakes *mistakes, uint64_t where, struct cell expected,
                                struct cell found)
{
    if (((expected.low ^ found.low) | (expected.high ^ found.high)) && mistakes->count++ == 0) {
        mistakes->where = where;
        mistakes->expected = expected;
        mistakes->found = found;
    }
}

PORTABLE struct mistakes no_mistakes(void)
{
    struct mistakes none = {0, 0, {0, 0}, {0, 0}};
    return none;
}

PORTABLE void sign_off(const struct kernel_task *task, struct position at, struct mistakes mistakes)
{
    struct tally *tally = tallies_at(tallies_exactly(task->tally, 1), 0);
    if (mistakes.count && add_atomically(&tally->wrong, mistakes.count) == 0) {
        tally->where = mistakes.where;
        tally->multiprocessor = at.multiprocessor;
        tally->expected = mistakes.expected;
        tally->found = mistakes.found;
    }
    if (at.thread == 0)
        add_atomically(&tally->blocks_finished, 1);
}

// One block's part of the memory.
struct stretch {
    struct cells cells;
    uint64_t first_cell;
    bool downwards;
};

PORTABLE struct stretch block_stretch(const struct kernel_task *task, struct position at)
{
    uint64_t passed = (uint64_t)at.block * BLOCK_CELLS;
    uint64_t left = cells_from(task->memory, passed).size;
    uint64_t size = left < BLOCK_CELLS ? left : (uint64_t)BLOCK_CELLS;
    struct stretch stretch = {task->downwards ? cells_last(cells_first(task->memory, left), size)
                                              : cells_subspan(task->memory, passed, size),
                              task->first_cell + (task->downwards ? left - size : passed),
                              task->downwards};
    return stretch;
}

PORTABLE struct cell *stretch_cell(struct stretch stretch, uint32_t step)
{
    struct cells_iterator start =
        stretch.downwards ? cells_rbegin(stretch.cells) : cells_begin(stretch.cells);
    return in_device_memory(cells_get(cells_advance(start, step)));
}

PORTABLE uint64_t stretch_number(struct stretch stretch, uint32_t step)
{
    return stretch.first_cell +
           (stretch.downwards ? (uint32_t)stretch.cells.size - 1 - step : step);
}

PORTABLE void fill_body(const struct kernel_task *task, struct position at)
{
    struct stretch stretch = block_stretch(task, at);
    for (uint32_t step = at.thread; step < stretch.cells.size; step += at.threads)
        *stretch_cell(stretch, step) = pattern_cell(&task->pattern, stretch_number(stretch, step));
    sign_off(task, at, no_mistakes());
}

// Whether all of a thread's cells in a whole stretch are right. With no branch between them,
// several loads are under way at once, which is what keeps the memory busy.
PORTABLE bool all_right(const struct kernel_task *task, struct stretch stretch, struct position at)
{
    struct cells cells = cells_exactly(stretch.cells, BLOCK_CELLS);
    uint64_t differences = 0;
    uint32_t turns = BLOCK_CELLS / at.threads;
    UNROLLED
    for (uint32_t turn = 0; turn < turns; turn++) {
        uint32_t step = turn * at.threads + at.thread;
        struct cell found = *in_device_memory(cells_at(cells, step));
        struct cell expected = pattern_cell(&task->pattern, stretch.first_cell + step);
        differences |= (found.low ^ expected.low) | (found.high ^ expected.high);
    }
    return differences == 0;
}

PORTABLE void verify_body(const struct kernel_task *task, struct position at)
{
    struct stretch stretch = block_stretch(task, at);
    struct mistakes mistakes = no_mistakes();
    stretch.downwards = false; // both looks must give a thread the same cells
    bool whole = stretch.cells.size == BLOCK_CELLS;
    if (!whole || !all_right(task, stretch, at)) {
        for (uint32_t step = at.thread; step < stretch.cells.size; step += at.threads) {
            uint64_t number = stretch_number(stretch, step);
            note_unless_equal(&mistakes, number, pattern_cell(&task->pattern, number),
                              *stretch_cell(stretch, step));
        }
        // A cell that read wrongly only the first time still counts, though its value is gone.
        if (whole && mistakes.count == 0) {
            mistakes.count = 1;
            mistakes.where = stretch.first_cell;
        }
    }
    sign_off(task, at, mistakes);
}

PORTABLE void fill_shard_body(const struct kernel_task *task, struct position at)
{
    struct stretch stretch = block_stretch(task, at);
    for (uint32_t step = at.thread; step < stretch.cells.size; step += at.threads)
        *stretch_cell(stretch, step) = shard_cell(task, stretch_number(stretch, step));
    sign_off(task, at, no_mistakes());
}

PORTABLE void verify_shard_body(const struct kernel_task *task, struct position at)
{
    struct stretch stretch = block_stretch(task, at);
    struct mistakes mistakes = no_mistakes();
    for (uint32_t step = at.thread; step < stretch.cells.size; step += at.threads) {
        struct cell found = *stretch_cell(stretch, step);
        uint64_t number = stretch_number(stretch, step);
        note_unless_equal(&mistakes, number, shard_cell(task, number), found);
    }
    sign_off(task, at, mistakes);
}

// Every warp does the same sums, so that the host need do them only once.
PORTABLE void arithmetic_body(const struct kernel_task *task, struct position at)
{
    uint32_t lane = at.thread % WARP_LANES;
    struct digests digests = compute_digests(task->seed, lane);
    struct const_words expected = const_words_subspan(task->digests, lane * UNIT_COUNT, UNIT_COUNT);
    struct mistakes mistakes = no_mistakes();
    UNROLLED
    for (uint32_t unit = 0; unit < UNIT_COUNT; unit++) {
        struct cell right = {*const_words_at(expected, unit), 0}, found = {digests.of[unit], 0};
        note_unless_equal(&mistakes, unit, right, found);
    }
    if (at.thread == 0)
        *bytes_at(task->visited, at.multiprocessor) = 1;
    sign_off(task, at, mistakes);
}
