#include "workflow/run/agent_orders.h"

#include <string.h>

#include "workflow/run/carried.h"

// A variable as the agents have it for the next task.
struct sent_variable {
    const char *name;
    struct text value;
    bool is_changed, is_set;   // changed but not set: the task must not inherit it
    const struct pair *wanted; // by the task that is being sent; else NULL
};

struct agent_orders {
    struct arena *arena;
    struct watch *watch;
    struct pairs carried;
    const char **sent_command;
    LIST(struct sent_variable) sent;
    struct map sent_by_name;
    uint32_t digest;
    struct text message;
};

static void send_setting(struct agent_orders *orders, struct message message)
{
    orders->digest = wire_digest(orders->digest, &message);
    watch_send(orders->watch, message);
}

static void send_variable(struct agent_orders *orders, struct sent_variable *sent)
{
    bool is_changed = sent->wanted;
    const char *value = is_changed ? sent->wanted->value : NULL;
    sent->wanted = NULL;
    if (is_changed == sent->is_changed &&
        text_equal(sent->is_set ? text_string(&sent->value) : NULL, value))
        return;

    uint32_t kept = 0;
    while (value && kept < sent->value.length && sent->value.bytes[kept] == value[kept])
        kept++;
    sent->is_changed = is_changed;
    sent->is_set = value;
    sent->value.length = kept;
    orders->message.length = 0;
    text_add_string(&orders->message, sent->name);
    if (value) {
        text_add_string(&sent->value, value + kept);
        text_add_format(&orders->message, "=%s", value + kept);
    }
    send_setting(orders, message_of_text(WIRE_ALL_HOSTS, is_changed ? VERB_SET : VERB_UNSET, kept,
                                         orders->message.bytes));
}

static void want_variables(struct agent_orders *orders, const struct pairs *variables)
{
    LIST_EACH (variable, variables) {
        uint32_t index = map_add(orders->arena, &orders->sent_by_name, variable->key,
                                 strlen(variable->key), (uint32_t)orders->sent.count);
        if (index == orders->sent.count)
            LIST_ADD(orders->arena, &orders->sent,
                     (struct sent_variable){variable->key, .value.arena = orders->arena});
        orders->sent.items[index].wanted = variable;
    }
}

static void send_command(struct agent_orders *orders, const struct strings *command)
{
    struct text *words = &orders->message;
    words->length = 0;
    LIST_EACH (word, command)
        text_add(words, *word, strlen(*word) + 1);
    send_setting(orders,
                 (struct message){WIRE_ALL_HOSTS, VERB_COMMAND, 0, words->bytes, words->length});
}

struct agent_orders *agent_orders_new(struct arena *arena, struct watch *watch,
                                      enum launcher_kind launcher_kind)
{
    struct agent_orders *orders = NEW(arena, struct agent_orders);
    *orders = (struct agent_orders){arena, watch, .message.arena = arena};
    orders->carried = carried_variables(arena, launcher_kind);
    watch_send(watch, message_of_text(WIRE_ALL_HOSTS, VERB_FORGET, 0, NULL));
    return orders;
}

void agent_orders_send(struct agent_orders *orders, uint32_t host, const struct task_order *order)
{
    if (orders->sent_command != order->command.items)
        send_command(orders, &order->command);
    orders->sent_command = order->command.items;
    want_variables(orders, &orders->carried);
    want_variables(orders, &order->variables);
    LIST_EACH (sent, &orders->sent)
        send_variable(orders, sent);
    watch_send(orders->watch, message_of_text(host, VERB_START, order->number,
                                              text_format(orders->arena, "%u", orders->digest)));
}
