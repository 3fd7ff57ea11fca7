#include "workflow/pool/survey.h"

#include "cuda/machine_message.h"
#include "cuda/message.h"
#include "os/clock.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/marker.h"

// Boxes may run different versions of the program, so keys may be added but never renamed.

bool survey_of_machine(const struct context *context, const struct machine *machine,
                       bool has_whole_queue, struct survey *survey, struct error *error)
{
    struct leases leases;
    if (!(has_whole_queue ? lease_folder_read_all : lease_folder_read)(context->arena, &leases,
                                                                       error))
        return false;
    uint32_t count = machine->kind.gpus->count;
    struct idle_time *idle = NEW_ARRAY(context->arena, struct idle_time, count);
    for (uint32_t i = 0; i < count; i++)
        idle[i] = (struct idle_time){NOT_MEASURED, NOT_MEASURED};
    *survey = (struct survey){context->host, context->machine_id, clock_now_ms(), machine,
                              idle,          .leases = leases};
    return true;
}

static bool finish(const struct context *context, const struct machine *machine,
                   const char *problem, struct survey *survey, struct error *error)
{
    if (!survey_of_machine(context, machine, false, survey, error))
        return false;
    survey->problem = problem;
    if (!problem)
        survey->idle = idle_times_update(context->arena, machine, survey->at);
    return true;
}

bool survey_take(const struct context *context, struct survey *survey, struct error *error)
{
    struct error problem = {.arena = error->arena};
    const struct machine *machine = machine_survey(context->arena, &problem);
    if (!machine && problem.status == STATUS_INPUT) {
        *error = problem;
        return false;
    }
    return finish(context, machine ? machine : machine_of_worker(context->arena, NULL),
                  machine ? NULL : problem.message, survey, error);
}

bool survey_take_again(const struct context *context, struct machine_watch *watch,
                       struct survey *survey, struct error *error)
{
    const char *problem;
    const struct machine *machine = machine_watch_look(watch, context->arena, &problem);
    return finish(context, machine, problem, survey, error);
}

// A lease and a marker travel as the texts of their files.
static json_t *lease_message(struct arena *arena, const struct lease *lease)
{
    const struct marker *marker = lease->marker;
    return json_pack("{so* ss}", "user", message_of_string(lease->user),
                     marker ? "marker" : "lease",
                     marker ? marker_text(arena, marker) : lease_text(arena, lease));
}

static bool read_lease(struct arena *arena, const json_t *message, struct lease *lease)
{
    const char *user = message_string(arena, message, "user");
    const char *of_lease = json_string_value(json_object_get(message, "lease"));
    const char *of_marker = json_string_value(json_object_get(message, "marker"));
    if (of_marker) {
        struct marker *marker = NEW(arena, struct marker);
        if (!marker_parse(arena, of_marker, marker) || marker->kind == MARKER_END)
            return false;
        marker->drain.user = marker->lease.user = user;
        marker->lease.marker = marker;
        *lease = marker->lease;
    } else if (!of_lease || !lease_parse(arena, of_lease, lease)) {
        return false;
    }
    lease->user = user;
    return user;
}

const char *survey_text(struct arena *arena, const struct survey *survey)
{
    json_t *leases = json_array(), *idle = json_array();
    LIST_EACH (lease, &survey->leases)
        json_array_append_new(leases, lease_message(arena, lease));
    for (uint32_t i = 0; i < survey->machine->kind.gpus->count; i++)
        json_array_append_new(idle, json_pack("{sI sI}", "seen", (json_int_t)survey->idle[i].seen,
                                              "estimated", (json_int_t)survey->idle[i].estimated));
    return message_text(arena, json_pack("{si so ss* sI so* so so so}", "survey", 1, "host",
                                         message_of_string(survey->host), "machine_id",
                                         survey->machine_id, "at", (json_int_t)survey->at,
                                         "problem", message_of_string(survey->problem), "machine",
                                         machine_message(survey->machine), "idle", idle, "leases",
                                         leases));
}

static bool read_survey(struct arena *arena, const json_t *message, struct survey *survey)
{
    *survey = (struct survey){message_string(arena, message, "host"),
                              message_string(arena, message, "machine_id"),
                              message_integer(message, "at"),
                              machine_from_message(arena, json_object_get(message, "machine")),
                              .problem = message_string(arena, message, "problem")};
    if (!survey->host || !survey->machine || survey->at < 0)
        return false;
    uint32_t count = survey->machine->kind.gpus->count;
    struct idle_time *idle = NEW_ARRAY(arena, struct idle_time, count);
    for (uint32_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(json_object_get(message, "idle"), i);
        idle[i] =
            (struct idle_time){message_integer(entry, "seen"), message_integer(entry, "estimated")};
    }
    survey->idle = idle;
    const json_t *leases = json_object_get(message, "leases");
    for (size_t i = 0; i < json_array_size(leases); i++) {
        struct lease lease;
        // A lease that was passed over would be a GPU given out twice.
        if (!read_lease(arena, json_array_get(leases, i), &lease))
            return false;
        LIST_ADD(arena, &survey->leases, lease);
    }
    return json_is_array(leases);
}

bool survey_parse(struct arena *arena, const char *text, struct survey *survey, struct error *error)
{
    json_t *message = json_loads(text, 0, NULL);
    struct survey found;
    bool is_sound = message && read_survey(arena, message, &found);
    json_decref(message);
    if (!is_sound) {
        error_fail(error, STATUS_SYSTEM, "its dpengine gave no survey that this one can read");
        return error_help(error, "install the same version of dpengine on every box");
    }
    *survey = found;
    return true;
}
