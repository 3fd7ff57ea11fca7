// Tasks' orders, as messages to their agents. Every agent reads every message, so only what differs
// from the task before is sent.
#pragma once

#include "workflow/agents/watch.h"
#include "workflow/run/task_setup.h"

struct agent_orders;

// It begins afresh, so make one each time that tasks are started: some agents may be new.
struct agent_orders *agent_orders_new(struct arena *arena, struct watch *watch,
                                      enum launcher_kind launcher_kind);
void agent_orders_send(struct agent_orders *orders, uint32_t host, const struct task_order *order);
