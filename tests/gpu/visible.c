// Our reading of CUDA_VISIBLE_DEVICES, against the driver's.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/discover.h"
#include "cuda/driver.h"
#include "cuda/worker/worker.h"
#include "engine/visibility.h"
#include "os/timed_child.h"

enum { SHORT_UUID = 8 };

static void print_drivers_reading(struct arena *arena)
{
    struct cuda cuda;
    int count = 0;
    if (!cuda_load(&cuda, &(struct error){.arena = arena}) || cuda.init(0) ||
        cuda.device_count(&count))
        return;
    for (int i = 0; i < count; i++) {
        cuda_uuid uuid;
        int device = 0;
        if (cuda.device(&device, i) == 0 && cuda.uuid(&uuid, device) == 0)
            printf("%.*s ", SHORT_UUID, uuid_text(arena, uuid.bytes));
    }
}

// NULL if we refuse the list.
static const char *our_reading(struct arena *arena, const char *list)
{
    struct error error = {.arena = arena};
    const struct machine *machine = machine_discover(arena, &error);
    if (!machine)
        return error.message;
    struct visibility visibility = {.text = list, .cuda_order = &machine->cuda_order};
    struct gpu_list shown;
    if (!visibility_parse(arena, &visibility, machine->kind.gpus, &shown, &error))
        return NULL;
    struct text text = {.arena = arena};
    for (uint32_t i = 0; i < shown.count; i++)
        text_add_format(&text, "%.*s ", SHORT_UUID,
                        machine->kind.gpus->gpus[shown.physical[i]].uuid + strlen("GPU-"));
    return text_string(&text);
}

// We skip empty entries and spaces, whatever the driver does, and hand tasks a clean list.
static bool readings_agree(struct arena *arena, const char *list)
{
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
    struct timed_child driver = {.deadline_ms = 120000};
    CHILD_ADD_WORDS(arena, &driver.child, THIS_PROGRAM, "driver");
    timed_children_run(arena, &driver, 1);
    const char *theirs = text_string(&driver.output), *ours = our_reading(arena, list);
    bool untidy = strchr(list, ' ') || strstr(list, ",,") || *list == ',' ||
                  (*list && list[strlen(list) - 1] == ',');
    bool same = text_equal(ours, theirs) && timed_child_succeeded(&driver);
    printf("%-10s \"%s\": the driver shows [%s]",
           !ours    ? "refused"
           : same   ? "same"
           : untidy ? "by design"
                    : "DIFFERENT",
           list, theirs);
    printf(ours && !same ? ", and we [%s]\n" : "\n", ours);
    return !ours || same || untidy;
}

int main(int count, char **arguments)
{
    static struct arena arena;
    if (count > 1) {
        if (text_equal(arguments[1], "worker"))
            worker_discover(DISCOVERY_FOR_PLAN);
        else
            print_drivers_reading(&arena);
        return 0;
    }
    struct error error = {.arena = &arena};
    const struct machine *machine = machine_discover(&arena, &error);
    if (!machine || machine->kind.visible.count == 0)
        return 1;
    struct gpu_list usable = machine->kind.visible;
    const char *uuid = machine->kind.gpus->gpus[usable.physical[usable.count - 1]].uuid;
    const char *lists[] = {"",
                           "0",
                           "1",
                           "1,0",
                           "0,1,2",
                           "0,",
                           ",0",
                           "0,,1",
                           " 0",
                           "0, 1",
                           "-1",
                           "0,-1,1",
                           "99",
                           "0,99,1",
                           "99,0",
                           "0,0",
                           "none",
                           "NoDevFiles",
                           "all",
                           "0-3",
                           uuid,
                           text_copy(&arena, uuid, strlen("GPU-") + SHORT_UUID),
                           text_format(&arena, "%s,99", uuid),
                           "GPU-ffffffff-ffff"};
    bool agree = true;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        agree &= readings_agree(&arena, lists[i]);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    return !(readings_agree(&arena, "1,0") && readings_agree(&arena, "0") && agree);
}
