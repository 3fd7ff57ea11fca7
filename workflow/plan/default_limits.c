#include "workflow/plan/default_limits.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/units.h"
#include "config/limits.h"
#include "config/source.h"

enum { EXAMPLE_HOLD_SECONDS = 10 * 60 };

static bool read_file(struct arena *arena, const char *path, struct site_limits *limits,
                      struct error *error)
{
    // Opening a pipe would wait for ever.
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        error_fail(error, STATUS_INPUT, "\"%s\" is not a plain file", path);
        return error_help(error, "put a file there, with a line such as `time: 24h`");
    }
    const struct source *source = source_read(arena, path, error);
    return source && limits_read(arena, source, limits, error);
}

// A site whose folder this user may not enter is not theirs.
static bool has_entry(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 || (errno != ENOENT && errno != EACCES);
}

// Inside an allocation, the limits are Slurm's.
static bool read_site_limits(const struct context *context, struct site_limits *limits,
                             struct error *error)
{
    if (!context->site_folder || context->allocation)
        return true;
    const char *path = text_format(context->arena, "%s/limits.yaml", context->site_folder);
    if (has_entry(path))
        return read_file(context->arena, path, limits, error);
    const char *misnamed = text_format(context->arena, "%s/limits.yml", context->site_folder);
    if (!has_entry(misnamed))
        return true;
    error_fail(error, STATUS_INPUT, "\"%s\" has the wrong name for a site's limits", misnamed);
    return error_help(error, "rename it to limits.yaml");
}

// In the form that the user would type: "1h30m", "2d".
static const char *limit_text(struct arena *arena, int64_t seconds)
{
    static const struct {
        int64_t seconds;
        char letter;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    struct text text = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(units); seconds %= units[i++].seconds)
        if (seconds >= units[i].seconds)
            text_add_format(&text, "%jd%c", (intmax_t)(seconds / units[i].seconds),
                            units[i].letter);
    return text_string(&text);
}

static bool limit_run(const struct context *context, int64_t *seconds, struct error *error)
{
    struct site_limits site = {0};
    if (!*seconds && !read_site_limits(context, &site, error))
        return error_note(error, "until the site's administrator mends it, give --time");
    if (site.time_seconds)
        context_notice(context, "this site stops runs after %s; give --time TIME or --time none",
                       limit_text(context->arena, site.time_seconds));
    *seconds = MAX(*seconds, site.time_seconds);
    return true;
}

static bool limit_hold(const struct context *context, const struct cluster *cluster,
                       const struct plan_options *options, int64_t *seconds, struct error *error)
{
    if (cluster->is_example) {
        if (options->dry_run || (*seconds > 0 && *seconds <= EXAMPLE_HOLD_SECONDS))
            return true;
        *seconds = EXAMPLE_HOLD_SECONDS;
        context_notice(context, "this cluster is an example, so the plan is held for only %s",
                       limit_text(context->arena, *seconds));
        return true;
    }
    struct site_limits site = {0};
    if (*seconds)
        return true;
    const char *how = options->request_path ? "put `hold: TIME` or `hold: none` in the request"
                                            : "give --hold TIME or --hold none";
    if (!read_site_limits(context, &site, error))
        return error_note(error, "until the site's administrator mends it, %s", how);
    if (site.hold_seconds)
        context_notice(context, "this site ends holds after %s; %s",
                       limit_text(context->arena, site.hold_seconds), how);
    *seconds = site.hold_seconds;
    return true;
}

bool default_limits_apply(const struct context *context, const struct plan_options *options,
                          struct inputs *inputs, struct error *error)
{
    struct request *request = COPY_ARRAY(context->arena, inputs->request, 1);
    if (options->is_for_run
            ? !limit_run(context, &request->run.time_seconds, error)
            : !limit_hold(context, inputs->cluster, options, &request->hold_seconds, error))
        return false;
    inputs->request = request;
    if (!inputs->for_store.resolved_request)
        return true;
    struct request *stored = COPY_ARRAY(context->arena, inputs->for_store.resolved_request, 1);
    stored->hold_seconds = MAX(request->hold_seconds, 0);
    stored->run.time_seconds = MAX(request->run.time_seconds, 0);
    inputs->for_store.resolved_request = stored;
    return true;
}
