#include "tests/support/import_case.h"

static void check_parts(const char *about, const char *text, const char *const *parts, size_t most)
{
    for (size_t i = 0; i < most && parts[i]; i++)
        if (!strstr(text, parts[i]))
            fail_msg("%s: \"%s\" is not in:\n%s", about, parts[i], text);
}

static void check_plan_takes(struct scratch *scratch, const char *about, const char *cluster)
{
    scratch_write(scratch, "cluster.yaml", cluster);
    scratch_write(scratch, "job.yaml", "name: probe\njobs: [{name: worker}]\n");
    struct outcome plan =
        DPENGINE(scratch, "plan", "job.yaml", "--cluster", "cluster.yaml", "--dry-run");
    if (plan.status != 0)
        fail_msg("%s: plan exits %d:\n%s%s", about, plan.status, plan.err, cluster);
}

void check_import(struct scratch *scratch, const struct import_case *expected)
{
    const char *about = expected->about;
    for (size_t i = 0; i < COUNT_OF(expected->files) && expected->files[i]; i++)
        scratch_write(scratch, (char[]){(char)('a' + i), '\0'}, expected->files[i]);
    struct strings arguments = {0};
    char *rest = text_format(scratch->arena, "import %s", expected->command);
    while (rest)
        LIST_ADD(scratch->arena, &arguments, strsep(&rest, " "));
    LIST_ADD(scratch->arena, &arguments, NULL);

    struct outcome outcome = program_run(scratch, (struct start){.arguments = arguments.items});
    if (outcome.status != (expected->error[0] ? 2 : 0))
        fail_msg("%s: exit %d:\n%s%s", about, outcome.status, outcome.out, outcome.err);
    if (expected->error[0]) {
        assert_string_equal(outcome.out, "");
        check_parts(about, outcome.err, expected->error, COUNT_OF(expected->error));
        return;
    }
    if (expected->cluster && strcmp(outcome.out, expected->cluster) != 0)
        fail_msg("%s: printed:\n%s\nand not:\n%s", about, outcome.out, expected->cluster);
    check_parts(about, outcome.out, expected->parts, COUNT_OF(expected->parts));
    check_parts(about, outcome.err, expected->notices, COUNT_OF(expected->notices));
    if (expected->absent &&
        (strstr(outcome.out, expected->absent) || strstr(outcome.err, expected->absent)))
        fail_msg("%s: \"%s\" is in:\n%s%s", about, expected->absent, outcome.out, outcome.err);
    check_plan_takes(scratch, about, outcome.out);
}
