// Permissions, and files that are not a healthy store of ours.
#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/drains.h"
#include "tests/support/store_fixture.h"
#include "tests/support/test_store.h"

enum { ANN = 61001, BOB = 61002, EVE = 61003, LAB = 61000 };

static const char *digest(struct scratch *scratch)
{
    struct start start = {.program = "sh", .arguments = ARGUMENTS("-c", "cksum placements.db*")};
    return program_run(scratch, start).out;
}

static bool drain(struct store *store, struct error *error)
{
    bool done = store_begin_writing(store, error) &&
                store_drain(store, (struct drain){{"a", NULL, NO_GPU}, .reason = "why"}, error) &&
                store_commit(store, error);
    store_close(store);
    return done;
}

static bool read_drains(struct store *store, struct error *error)
{
    struct drains drains;
    bool done = store_begin_auditing(store, error) && store_read_drains(store, &drains, error);
    store_close(store);
    return done;
}

static void assert_refused_untouched(struct scratch *scratch, const char *message)
{
    const char *before = digest(scratch);
    struct store *store = test_store_open(scratch, "ann", NULL);
    struct error error = {.arena = scratch->arena};
    assert_false(read_drains(store, &error));
    assert_contains(error.message, message);
    assert_false(drain(store, &error));
    assert_contains(error.message, message);
    assert_int_equal(error.status, STATUS_SYSTEM);
    assert_string_equal(digest(scratch), before);
}

static void other_files_are_left_alone(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, scratch->store, "x");
    assert_refused_untouched(scratch, "is not a dpengine store");
    scratch_write(scratch, scratch->store, scratch_read(scratch, source_path(scratch, "Makefile")));
    assert_refused_untouched(scratch, "is not a dpengine store");
    scratch_write_bytes(scratch, scratch->store, (char[4096]){0}, 4096);
    assert_refused_untouched(scratch, "is damaged");

    unlink(scratch->store);
    scratch_sql(scratch, "PRAGMA journal_mode=WAL; CREATE TABLE placements(id)");
    assert_refused_untouched(scratch, "another program's database");
    unlink(scratch->store);
    mkdir(scratch->store, 0700);
    assert_refused_untouched(scratch, "a folder");
}

static void a_pipe_is_refused_without_waiting(void **state)
{
    struct scratch *scratch = *state;
    struct error error = {.arena = scratch->arena};
    assert_int_equal(mkfifo(scratch->store, 0600), 0);
    assert_false(drain(test_store_open(scratch, "ann", NULL), &error));
    assert_contains(error.message, "is not a dpengine store");
}

static void a_newer_store_is_left_alone(void **state)
{
    SUCCEED(drain, test_store_open(*state, "ann", NULL));
    scratch_sql(*state, "PRAGMA user_version=99");
    assert_refused_untouched(*state, "newer version");
}

static void a_store_that_was_cut_short_is_left_alone(void **state)
{
    struct scratch *scratch = *state;
    SUCCEED(drain, test_store_open(scratch, "ann", NULL));
    assert_int_equal(truncate(scratch->store, 10000), 0);
    assert_refused_untouched(scratch, "is damaged");
}

// The empty file is format 0, so this is the way of every older format.
static void an_older_format_is_read_from_a_copy_and_upgraded_by_a_writer(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, scratch->store, "");
    const char *before = digest(scratch);
    SUCCEED(read_drains, test_store_open(scratch, "ann", NULL));
    assert_string_equal(digest(scratch), before);
    SUCCEED(drain, test_store_open(scratch, "ann", NULL));
    assert_string_equal(scratch_sql(scratch, "PRAGMA user_version"), "3\n");
}

static void names_that_sqlite_gives_a_meaning_are_plain_files(void **state)
{
    struct scratch *scratch = *state;
    static const char *const names[] = {":memory:", "file:x?mode=memory", "new/folder/é .db"};
    assert_int_equal(chdir(scratch->folder), 0);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        scratch->store = names[i];
        SUCCEED(drain, test_store_open(scratch, "ann", NULL));
        assert_string_equal(scratch_read(scratch, names[i]), "SQLite format 3");
    }
    assert_int_equal(chdir(scratch->root), 0);
}

static void the_folder_decides_who_shares_a_new_store(void **state)
{
    static const struct {
        mode_t folder;
        bool for_everyone, personal;
        mode_t store;
    } cases[] = {
        {0755, false, false, 0600},  {02770, false, false, 0660}, {0775, false, true, 0600},
        {01777, false, false, 0600}, {01777, true, false, 0666},  {03770, false, false, 0660},
    };
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        unlink(scratch->store);
        assert_int_equal(chmod(scratch->folder, cases[i].folder), 0);
        struct store_setup setup = test_store_setup_for(scratch, "ann");
        setup.for_everyone = cases[i].for_everyone;
        setup.personal = cases[i].personal;
        SUCCEED(drain, store_new(scratch->arena, &setup));
        struct stat status;
        assert_int_equal(stat(scratch->store, &status), 0);
        assert_int_equal(status.st_mode & 07777, cases[i].store);
    }
}

// What went wrong when a user, who is in the lab's group unless it is Eve, did this; else "".
static const char *as_user(struct scratch *scratch, uid_t user,
                           bool (*action)(struct store *, struct error *))
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (!child) {
        struct error error = {.arena = scratch->arena, .message = "cannot change user"};
        umask(077);
        if (setgroups(user != EVE, &(gid_t){LAB}) || setgid(user) || setuid(user) ||
            !action(test_store_open(scratch, "someone", NULL), &error))
            dprintf(ends[1], "%s", error.message);
        _exit(0);
    }
    close(ends[1]);
    char *message = NEW_ARRAY(scratch->arena, char, 1024);
    assert_true(read(ends[0], message, 1023) >= 0);
    close(ends[0]);
    waitpid(child, NULL, 0);
    return message;
}

static void give_folder_to_lab(struct scratch *scratch, mode_t mode)
{
    if (geteuid() != 0 || chown(scratch->folder, 0, LAB) != 0)
        skip();
    assert_int_equal(chmod(scratch->folder, mode), 0);
}

// Writes more than SQLite's cache holds, so that the file itself is changed, and dies.
static bool die_while_writing(struct store *store, struct error *error)
{
    const size_t size = 4 << 20;
    char *reason = memset(arena_alloc(error->arena, size + 1, 1), 'x', size);
    if (store_begin_writing(store, error) &&
        store_drain(store, (struct drain){{"b", NULL, NO_GPU}, .reason = reason}, error))
        raise(SIGKILL);
    return false;
}

static void a_groups_store_works_for_every_member(void **state)
{
    struct scratch *scratch = *state;
    give_folder_to_lab(scratch, 0775); // not setgid, which would do half of the work
    assert_string_equal(as_user(scratch, ANN, drain), "");
    assert_string_equal(as_user(scratch, BOB, drain), "");
    assert_contains(as_user(scratch, EVE, read_drains), "Permission denied");

    assert_string_equal(as_user(scratch, BOB, die_while_writing), "");
    assert_non_null(scratch_read(scratch, "placements.db-journal"));
    assert_string_equal(as_user(scratch, ANN, drain), "");
    assert_string_equal(scratch_sql(scratch, "SELECT DISTINCT host FROM events"), "a\n");
}

static void a_store_in_a_place_like_tmp_is_private(void **state)
{
    give_folder_to_lab(*state, 01777);
    assert_string_equal(as_user(*state, ANN, drain), "");
    assert_contains(as_user(*state, BOB, read_drains), "Permission denied");
}

static void assert_can_only_read(struct scratch *scratch,
                                 bool (*action)(struct store *, struct error *))
{
    const char *before = digest(scratch);
    // First the file is read-only, and then only its folder.
    for (mode_t mode = 0644; mode <= 0666; mode += 022) {
        assert_int_equal(chmod(scratch->store, mode), 0);
        if (!chmod(scratch_path(scratch, "placements.db-journal"), 0600))
            assert_contains(as_user(scratch, EVE, action), "but not its journal");
        chmod(scratch_path(scratch, "placements.db-journal"), 0644);
        assert_string_equal(as_user(scratch, EVE, action), "");
        const char *refusal = as_user(scratch, EVE, drain);
        assert_true(strstr(refusal, "is read-only") || strstr(refusal, "but not its journal"));
        assert_string_equal(digest(scratch), before);
    }
}

static void a_read_only_store_answers_and_is_left_alone(void **state)
{
    struct scratch *scratch = *state;
    give_folder_to_lab(scratch, 0755);
    struct store *store = test_store_open(scratch, "ann", NULL);
    struct draft draft = test_store_draft(scratch, "name: p\nhold: 1s\njobs: [{name: j}]",
                                          "hosts: [{names: a, gpus: {count: 1}}]", "a:0");
    test_store_record(store, &draft);
    store_close(store);
    test_store_world.milliseconds += 2000;
    assert_can_only_read(scratch, read_drains);
}

static bool load_first(struct store *store, struct error *error)
{
    struct placement_row row;
    struct placement placement;
    bool done = store_begin_auditing(store, error) && store_find(store, "1", &row, error) &&
                store_load(store, &row, &placement, error);
    store_close(store);
    return done;
}

static void a_read_only_store_of_format_1_answers(void **state)
{
    struct scratch *scratch = *state;
    give_folder_to_lab(scratch, 0755);
    store_fixture_restore(scratch, 1);
    assert_can_only_read(scratch, load_first);
}

static void a_writer_waits_for_another_programs_lock(void **state)
{
    struct scratch *scratch = *state;
    SUCCEED(drain, test_store_open(scratch, "ann", NULL));
    sqlite3 *shell;
    assert_int_equal(sqlite3_open(scratch->store, &shell), SQLITE_OK);
    assert_int_equal(sqlite3_exec(shell, "BEGIN EXCLUSIVE", NULL, NULL, NULL), SQLITE_OK);
    struct process writer = DPENGINE_START(scratch, "drain", "b", "--reason", "why");
    struct process reader = DPENGINE_START(scratch, "status");
    usleep(100000);
    // Ctrl-Z works meanwhile.
    int status = 0;
    kill(writer.pid, SIGTSTP);
    assert_true(waitpid(writer.pid, &status, WUNTRACED) == writer.pid && WIFSTOPPED(status));
    kill(writer.pid, SIGCONT);
    sqlite3_close(shell);
    assert_status(program_wait(scratch, writer), 0);
    assert_status(program_wait(scratch, reader), 0);
}

static int statements, exposed_statements;

static bool can_be_suspended(void)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    return !sigismember(&blocked, SIGTSTP);
}

static int count_statement(unsigned event, void *context, void *statement, void *sql)
{
    (void)event, (void)context, (void)statement, (void)sql;
    statements++;
    exposed_statements += can_be_suspended();
    return 0;
}

static int trace_statements(sqlite3 *db)
{
    return sqlite3_trace_v2(db, SQLITE_TRACE_STMT, count_statement, NULL);
}

static void ctrl_z_is_put_off_from_before_the_store_is_locked(void **state)
{
    sqlite3_auto_extension((void (*)(void))trace_statements);
    SUCCEED(drain, test_store_open(*state, "ann", NULL));
    sqlite3_reset_auto_extension();
    assert_true(statements > 0);
    assert_int_equal(exposed_statements, 0);
    assert_true(can_be_suspended());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_STORE_TEST(other_files_are_left_alone),
        TEST_STORE_TEST(a_pipe_is_refused_without_waiting),
        TEST_STORE_TEST(a_newer_store_is_left_alone),
        TEST_STORE_TEST(a_store_that_was_cut_short_is_left_alone),
        TEST_STORE_TEST(an_older_format_is_read_from_a_copy_and_upgraded_by_a_writer),
        TEST_STORE_TEST(names_that_sqlite_gives_a_meaning_are_plain_files),
        TEST_STORE_TEST(the_folder_decides_who_shares_a_new_store),
        TEST_STORE_TEST(a_groups_store_works_for_every_member),
        TEST_STORE_TEST(a_store_in_a_place_like_tmp_is_private),
        TEST_STORE_TEST(a_read_only_store_answers_and_is_left_alone),
        TEST_STORE_TEST(a_read_only_store_of_format_1_answers),
        TEST_STORE_TEST(a_writer_waits_for_another_programs_lock),
        TEST_STORE_TEST(ctrl_z_is_put_off_from_before_the_store_is_locked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
