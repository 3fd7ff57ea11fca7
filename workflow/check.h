// Checking the devices of a plan. The tests run in worker processes, so only the dpengine program
// may call the functions that run them.
//
// For this machine, check_plan does it all. For other hosts:
//
//     here:   check_orders(...), then carry each order's text to its host
//     there:  print check_serve(text)
//     here:   check_collect(orders, all that the hosts printed, ...)
#pragma once

#include "cuda/discover.h"
#include "engine/placement.h"

enum check_level { CHECK_QUICK, CHECK_FULL };

struct check_options {
    enum check_level level;
    // Devices to leave out, since they have been checked. May be NULL. One of them is in the
    // results again only if it fails in a copy with a new neighbour.
    const struct device_checks *done;
    // Earlier findings, any number for each GPU, against which speeds are judged. May be NULL.
    const struct device_checks *history;
    // This machine, if the caller has discovered it and has accounted for the processes on its
    // GPUs. Otherwise NULL, and a process on a GPU that is held whole makes it busy.
    const struct machine *machine;
    // The placement's own processes may be on its GPUs: of a GPU that has any process, even a
    // shared one, only the health is read. With `running` that holds for every GPU, since a task
    // that has not opened its GPU yet may do so at any moment.
    bool in_use, running;
    // Called now and then with the fraction done. May be NULL.
    void (*progress)(void *context, double fraction);
    void *context;
};

// Checks the plan's devices on this machine, all at once, and adds an entry to `results` for each,
// named as cluster_device_ref names it. A device that fails its tests is a result, not an error.
//
// Fails with STATUS_CHECK_FAILED where the cluster claims a GPU that the host lacks, or has of
// another model or size. The description is then at fault, so nothing should be drained; `results`
// has the failed "identity" findings all the same. Fails with STATUS_SYSTEM on a broken driver.
bool check_plan(struct arena *arena, const struct plan *plan, const struct check_options *options,
                struct device_checks *results, struct error *error);

// One host's work.
struct check_order {
    uint32_t host;    // in the plan's cluster
    const char *text; // one line of JSON, without its end
    const struct host_work *work;
};

struct check_orders {
    LIST_FIELDS(struct check_order);
};

// An order for each host that has a device still to check, in the cluster's order.
struct check_orders check_orders(struct arena *arena, const struct plan *plan,
                                 const struct check_options *options);
// Carries out an order on this machine. The answer is short lines, each of which names its host,
// and tells of any failure too. `dpengine worker host` does this from its input to its output.
const char *check_serve(struct arena *arena, const char *order_text);
// Reads the answers, mixed in any order and with other lines among them, and gives results and
// errors as check_plan does. A device that no line speaks of is unchecked, and those of a
// host with a broken driver are busy.
bool check_collect(struct arena *arena, const struct check_orders *orders, const char *answers,
                   const struct check_options *options, struct device_checks *results,
                   struct error *error);
// The longest that check_serve can take, its own deadlines being what they are.
uint32_t check_deadline_ms(enum check_level level);
