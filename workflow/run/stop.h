// Stopping runs that are led from this machine, from outside them. It needs no store.
//
// A run's leader knows its tasks on every host, so it is asked to stop them. Only if it is dead or
// does not act are the processes signalled from here, by the number that they carry.
#pragma once

#include "base/error.h"

// These values travel between hosts.
enum stop_kind {
    STOP_WAITING, // it has no task, and its record has ended: its processes are just signalled
    STOP_RUNNING,
    STOP_LINE,  // it is a running line of a sweep, whose leader goes on to the next
    STOP_SWEEP, // some of its waiting lines have been cancelled, of which it is only told
};

struct stop_order {
    const char *identity;
    enum stop_kind kind;
    const char *failure; // set by runs_stop if something of it is left: why, to follow "since "
};

struct stop_orders {
    LIST_FIELDS(struct stop_order);
};

// Returns when no process of theirs is left, or those that are have outlived SIGKILL.
void runs_stop(struct arena *arena, struct stop_orders *orders);

// For a dpengine on another host: a line for each order, and in the answer one for each failure.
const char *stop_orders_text(struct arena *arena, const struct stop_orders *orders);
const char *stop_orders_serve(struct arena *arena, const char *text);
void stop_orders_take_answer(struct arena *arena, struct stop_orders *orders, const char *answer);
