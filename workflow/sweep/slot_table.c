#include "workflow/sweep/slot_table.h"

#include <math.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/process_copy.h"

enum { READ_SIZE = 1 << 16 };

void slot_table_set_stage(struct slot_table *table, struct slot_process *slot,
                          enum slot_stage stage)
{
    table->in_stage[slot->stage]--;
    table->in_stage[slot->stage = stage]++;
}

size_t slot_table_count_from(const struct slot_table *table, enum slot_stage least)
{
    size_t count = 0;
    for (enum slot_stage stage = least; stage < STAGE_COUNT; stage++)
        count += table->in_stage[stage];
    return count;
}

struct slot_process *slot_table_find_idle(const struct slot_table *table)
{
    struct slot_process *found = NULL;
    LIST_EACH (slot, table)
        if (slot->stage == STAGE_IDLE && (!found || slot->may_owe_end > found->may_owe_end))
            found = slot;
    return found;
}

void slot_table_signal_from(const struct slot_table *table, enum slot_stage least, int signal)
{
    LIST_EACH (slot, table)
        if (slot->stage >= least)
            child_signal(&slot->child, signal);
}

static struct slot_process *unused_entry(struct slot_table *table)
{
    LIST_EACH (slot, table)
        if (slot->stage == STAGE_GONE)
            return slot;
    struct labelled_output output = {.unfinished.arena = table->arena};
    LIST_ADD(table->arena, table, (struct slot_process){.output = {output, output}});
    table->in_stage[STAGE_GONE]++;
    return &table->items[table->count - 1];
}

static void close_files(struct slot_process *slot)
{
    child_close_pipes(&slot->child);
    close(slot->socket);
}

struct slot_process *slot_table_add(struct slot_table *table, struct error *error)
{
    struct slot_process *slot = unused_entry(table);
    if (!process_copy_start(&slot->child, &slot->socket, error))
        return NULL;
    LIST_EACH (other, table)
        if (!slot->child.pid && other->stage != STAGE_GONE)
            close_files(other);
    slot_table_set_stage(table, slot, STAGE_IDLE);
    return slot;
}

void slot_table_remove(struct slot_table *table, struct slot_process *slot)
{
    slot_table_flush(table, slot);
    close_files(slot);
    slot_table_set_stage(table, slot, STAGE_GONE);
}

static size_t relay_once(struct slot_table *table, struct slot_process *slot,
                         enum task_stream stream)
{
    char bytes[READ_SIZE];
    size_t length = child_read(&slot->child, 1 + (int)stream, bytes, sizeof bytes);
    display_output(table->display, &slot->output[stream], slot->line->number, stream, bytes,
                   length);
    return length;
}

void slot_table_flush(struct slot_table *table, struct slot_process *slot)
{
    for (enum task_stream stream = TASK_OUTPUT; stream <= TASK_ERRORS; stream++) {
        for (size_t left = child_unread(&slot->child, 1 + (int)stream), got = 1; left && got;) {
            got = relay_once(table, slot, stream);
            left -= MIN(got, left);
        }
        display_flush(table->display, &slot->output[stream], slot->line->number, stream);
    }
}

static void watch(struct slot_table *table, int file, bool is_wanted)
{
    LIST_ADD(table->arena, &table->watched, (struct pollfd){is_wanted ? file : -1, POLLIN, 0});
}

void slot_table_await(struct slot_table *table, bool takes_output, int other_file, double until)
{
    table->watched.count = 0;
    LIST_EACH (slot, table) {
        bool is_there = slot->stage != STAGE_GONE;
        for (enum task_stream stream = TASK_OUTPUT; stream <= TASK_ERRORS; stream++)
            watch(table, slot->child.pipes[1 + stream], is_there && takes_output);
        watch(table, slot->socket, is_there);
    }
    watch(table, other_file, true);
    poll(table->watched.items, table->watched.count,
         until == INFINITY ? -1 : (int)(MAX(until - clock_seconds(), 0) * 1000) + 1);

    const struct pollfd *watched = table->watched.items;
    LIST_EACH (slot, table) {
        for (enum task_stream stream = TASK_OUTPUT; stream <= TASK_ERRORS; stream++)
            if (watched++->revents)
                relay_once(table, slot, stream);
        slot->has_message = watched++->revents;
    }
}
