#include "report/page/page.h"

#include "base/units.h"
#include "report/escape.h"
#include "report/placement_data.h"
#include "report/summary/summary.h"
#include "report/time_text.h"

// mk/report.mk makes these files prerequisites of this one.
#define PAGE_FILE(name) ".incbin \"report/page/" name "\"\n"
// clang-format off
__asm__(".pushsection .rodata\n"
        "page_style:\n" PAGE_FILE("page.css") ".byte 0\n"
        "page_body:\n" PAGE_FILE("body.html") ".byte 0\n"
        "page_script:\n"
        PAGE_FILE("model.js") PAGE_FILE("search.js") PAGE_FILE("widgets.js") PAGE_FILE("box.js")
        PAGE_FILE("map.js") PAGE_FILE("time.js") PAGE_FILE("panels.js") PAGE_FILE("details.js")
        PAGE_FILE("main.js") ".byte 0\n"
        ".popsection");
// clang-format on
__attribute__((visibility("hidden"))) extern const char page_style[], page_body[], page_script[];

// A cluster of up to so many hosts is drawn in full, with a row for each GPU.
enum { MOST_BOXES = 4 };

static void put_row(struct json_writer *json, const int64_t *numbers, size_t count)
{
    json_open_list(json, NULL, JSON_ONE_LINE);
    for (size_t i = 0; i < count; i++)
        json_put(json, NULL, cell_integer(numbers[i]));
    json_close(json);
}

// Rows of [physical, a higher physical, lanes].
static void put_nvlinks(struct json_writer *json, const struct gpu_set *gpus)
{
    json_open_list(json, "nvlinks", JSON_ONE_LINE);
    for (uint32_t a = 0; a < gpus->count; a++)
        for (uint32_t b = a + 1; b < gpus->count; b++) {
            const int64_t row[] = {a, b, (int64_t)gpu_set_link(gpus, a, b) - LINK_NVLINK};
            if (row[2] >= 0)
                put_row(json, row, COUNT_OF(row));
        }
    json_close(json);
}

static void put_kind(struct arena *arena, struct json_writer *json, const struct host_kind *kind,
                     bool in_full)
{
    json_open_object(json, NULL, JSON_ONE_LINE);
    json_open_list(json, "gpus", JSON_ONE_LINE);
    for (uint32_t i = 0; i < kind->gpus->count; i++) {
        const struct gpu *gpu = &kind->gpus->gpus[i];
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "model", cell_text(gpu->model));
        json_put(json, "uuid", cell_text(gpu->uuid));
        if (in_full) {
            json_put(json, "memory",
                     cell_text(gpu->memory ? units_size(arena, gpu->memory) : NULL));
            json_put(json, "island", cell_integer(kind->gpus->island[i]));
            json_put(json, "mig_parent", cell_integer(gpu->mig_parent));
            json_put(json, "partitioned", cell_integer(gpu->partitioned));
        }
        json_close(json);
    }
    json_close(json);
    if (in_full)
        put_nvlinks(json, kind->gpus);
    json_open_list(json, "visible", JSON_ONE_LINE);
    for (uint32_t i = 0; i < kind->visible.count; i++)
        json_put(json, NULL, cell_integer(kind->visible.physical[i]));
    json_close(json);
    json_close(json);
}

static void put_cluster(struct arena *arena, struct json_writer *json,
                        const struct cluster *cluster)
{
    json_open_list(json, "levels", JSON_ONE_LINE);
    LIST_EACH (level, &cluster->levels)
        json_put(json, NULL, cell_text(*level));
    json_close(json);

    json_open_list(json, "domains", JSON_ONE_LINE);
    LIST_EACH (domain, &cluster->domains) {
        json_open_list(json, NULL, JSON_ONE_LINE);
        json_put(json, NULL, cell_text(domain->name));
        json_put(json, NULL, cell_integer(domain->parent));
        json_close(json);
    }
    json_close(json);

    json_open_list(json, "kinds", JSON_LINES);
    LIST_EACH (kind, &cluster->kinds)
        put_kind(arena, json, kind, cluster->hosts.count <= MOST_BOXES);
    json_close(json);

    json_open_list(json, "hosts", JSON_ONE_LINE);
    LIST_EACH (host, &cluster->hosts) {
        json_open_list(json, NULL, JSON_ONE_LINE);
        json_put(json, NULL, cell_text(host->name));
        json_put(json, NULL, cell_integer(host->domain));
        json_put(json, NULL, cell_integer(host->kind));
        json_close(json);
    }
    json_close(json);
}

static void put_mesh(struct json_writer *json, const struct mesh *mesh)
{
    json_open_object(json, NULL, JSON_ONE_LINE);
    json_open_list(json, "axes", JSON_ONE_LINE);
    for (uint32_t i = 0; i < mesh->axis_count; i++) {
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "name", cell_text(mesh->axes[i].name));
        json_put(json, "size", cell_integer(mesh->axes[i].size));
        json_close(json);
    }
    json_close(json);
    if (mesh->ids) {
        json_open_list(json, "ids", JSON_ONE_LINE);
        for (uint32_t i = 0; i < mesh->size; i++)
            json_put(json, NULL, cell_integer(mesh->ids[i]));
        json_close(json);
    }
    json_close(json);
}

// Rows of [host, physical, logical, count], in which both ids count up.
static void put_devices(struct json_writer *json, const struct device *devices, uint32_t count)
{
    json_open_list(json, "devices", JSON_ONE_LINE);
    for (const struct device *first = devices, *end = devices + count; first < end;) {
        int length = 1;
        while (first + length < end && first[length].host == first->host &&
               first[length].physical == first->physical + length &&
               first[length].logical == first->logical + length)
            length++;
        const int64_t row[] = {first->host, first->physical, first->logical, length};
        put_row(json, row, COUNT_OF(row));
        first += length;
    }
    json_close(json);
}

static void put_jobs(struct json_writer *json, const struct plan *plan)
{
    json_open_list(json, "jobs", JSON_LINES);
    for (size_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "name", cell_text(job->name));
        json_put(json, "replicas", cell_integer(job->replicas));
        json_put(json, "ranks", cell_integer(job->ranks));
        json_put(json, "devices_per_task", cell_integer(job->devices_per_task));
        json_put(json, "share", cell_integer(job->colocate_with == NO_JOB ? job_share(job) : 0));
        json_open_list(json, "meshes", JSON_ONE_LINE);
        LIST_EACH (mesh, &job->meshes)
            put_mesh(json, mesh);
        json_close(json);
        put_devices(json, plan->jobs[j].devices, job->replicas * job->ranks);
        json_close(json);
    }
    json_close(json);
}

static bool used_alike(struct gpu_use a, struct gpu_use b)
{
    return a.block == b.block && a.holder == b.holder && a.share == b.share;
}

_Static_assert(BLOCK_QUEUED == 1 && BLOCK_BUSY == 2 && BLOCK_DRAINED == 3,
               "model.js lists the states in this order");

// Rows of [host, physical, count, enum block, holder, share].
static void put_others(struct json_writer *json, const struct usage *others)
{
    json_open_list(json, "others", JSON_ONE_LINE);
    for (uint32_t host = 0; others && host < others->cluster->hosts.count; host++) {
        const struct host_use *whole = &others->hosts[host];
        const int64_t cpu_row[] = {host, NO_GPU, 1, whole->block, whole->holder, 0};
        if (whole->block || whole->holder)
            put_row(json, cpu_row, COUNT_OF(cpu_row));
        uint32_t count = cluster_kind(others->cluster, host)->gpus->count;
        for (uint32_t first = 0, end; first < count; first = end) {
            struct gpu_use use = usage_gpu(others, host, first);
            for (end = first + 1; end < count && used_alike(use, usage_gpu(others, host, end));)
                end++;
            const int64_t row[] = {host, first, end - first, use.block, use.holder, use.share};
            if (use.block || use.share)
                put_row(json, row, COUNT_OF(row));
        }
    }
    json_close(json);
    json_put_strings(json, "named_holders", others ? &others->named_holders : &(struct strings){0});
}

static void put_remark(struct json_writer *json, const char *label, const char *text)
{
    if (!text)
        return;
    json_open_list(json, NULL, JSON_ONE_LINE);
    json_put(json, NULL, cell_text(label));
    json_put(json, NULL, cell_text(text));
    json_close(json);
}

static void put_remarks(struct arena *arena, struct json_writer *json,
                        const struct placement *placement)
{
    json_open_list(json, "remarks", JSON_LINES);
    put_remark(json, "Time", time_text_missing(arena, &placement->results));
    put_remark(json, "Time", time_text_replicas(arena, placement));
    put_remark(json, "Time", time_text_same_hosts(arena, placement));
    put_remark(json, "Cost", time_text_guesses(placement));
    put_remark(json, "Network",
               time_text_non_blocking(placement, placement->results.time.host_order));
    put_remark(json, "Workload", time_text_workloads(arena, placement->plan.request));
    json_close(json);
}

// The script gets figures as text, so that they read as they do in the summary.
static void put_time_texts(struct arena *arena, struct json_writer *json,
                           const struct placement *placement)
{
    const struct plan_time *time = &placement->results.time;
    double total = time->seconds, rows = time_text_rows_total(time);
    json_open_object(json, "texts", JSON_LINES);
    json_put(json, "time", cell_text(time_text_seconds(arena, total, total)));
    json_put(json, "host_order", cell_text(time_text_seconds(arena, time->host_order, total)));
    json_put(json, "floor", cell_text(time_text_seconds(arena, time->floor, total)));
    json_open_list(json, "axes", JSON_LINES);
    LIST_EACH (axis, &time->axes) {
        uint64_t bytes = placement->results.hops.items[axis - time->axes.items].axis->bytes;
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "bytes", cell_text(time_text_bytes(arena, (double)bytes)));
        json_put(json, "link",
                 cell_text(time_text_link(arena, placement->plan.cluster, axis->bottleneck)));
        json_put(json, "time", cell_text(time_text_seconds(arena, axis->seconds, rows)));
        json_put(json, "host_order", cell_text(time_text_seconds(arena, axis->host_order, rows)));
        json_put(json, "floor", cell_text(time_text_seconds(arena, axis->floor, rows)));
        json_close(json);
    }
    json_close(json);
    json_close(json);
}

// Rows of [domain, index in "hops", seconds, the seconds as text, the bytes as text].
static void put_uplinks(struct arena *arena, struct json_writer *json, const struct plan_time *time)
{
    double rows = time_text_rows_total(time);
    json_open_list(json, "uplinks", JSON_LINES);
    LIST_EACH (uplink, &time->uplinks) {
        json_open_list(json, NULL, JSON_ONE_LINE);
        json_put(json, NULL, cell_integer(uplink->domain));
        json_put(json, NULL, cell_integer(uplink->axis));
        json_put(json, NULL, cell_real(uplink->seconds));
        json_put(json, NULL, cell_text(time_text_seconds(arena, uplink->seconds, rows)));
        json_put(json, NULL, cell_text(time_text_bytes(arena, uplink->bytes)));
        json_close(json);
    }
    json_close(json);
}

// The page holds the JSON in a script element, which a "<" in it could end.
static ssize_t write_inside_script(void *file, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '<')
            fputs("\\u003c", file);
        else
            putc_unlocked(bytes[i], (FILE *)file);
    }
    return (ssize_t)size;
}

static ssize_t add_to_text(void *text, const char *bytes, size_t size)
{
    text_add(text, bytes, size);
    return (ssize_t)size;
}

static FILE *open_filter(void *target, cookie_write_function_t *write)
{
    FILE *file = fopencookie(target, "w", (cookie_io_functions_t){.write = write});
    if (!file)
        out_of_memory();
    return file;
}

static void write_data(struct arena *arena, FILE *file, const struct placement_view *view)
{
    const struct placement *placement = view->placement;
    struct json_writer json = {open_filter(file, write_inside_script), .pending.arena = arena};
    json_open_object(&json, NULL, JSON_LINES);
    placement_put_identity(&json, placement);
    json_put(&json, "state", cell_text(summary_state(arena, view)));
    put_cluster(arena, &json, placement->plan.cluster);
    put_jobs(&json, &placement->plan);
    put_others(&json, view->others);
    placement_put_outcome(&json, placement);
    json_put(&json, "host_order_name", cell_text(time_text_host_order(&placement->results)));
    put_remarks(arena, &json, placement);
    if (results_have_time(&placement->results))
        put_time_texts(arena, &json, placement);
    put_uplinks(arena, &json, &placement->results.time);
    json_close(&json);
    fclose(json.file);
}

static const char *summary_text(struct arena *arena, const struct placement_view *view)
{
    struct text text = {.arena = arena};
    struct terminal terminal = {.file = open_filter(&text, add_to_text)};
    summary_print(arena, &terminal, view);
    fclose(terminal.file);
    return text_string(&text);
}

void page_write(struct arena *arena, FILE *file, const struct placement_view *view)
{
    // A page is read later and by others, so it has no time left and none of the user's paths.
    view = &(struct placement_view){.placement = view->placement, .others = view->others};
    fprintf(file,
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
            "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
            "<title>%s · dpengine</title>\n<style>\n%s</style>\n</head>\n<body>\n"
            "<noscript><pre>%s</pre></noscript>\n%s"
            "<script type=\"application/json\" id=\"data\">\n",
            escape_html(arena, view->placement->plan.request->name), page_style,
            escape_html(arena, summary_text(arena, view)), page_body);
    write_data(arena, file, view);
    fprintf(file, "</script>\n<script>\n\"use strict\";\n%s</script>\n</body>\n</html>\n",
            page_script);
}
