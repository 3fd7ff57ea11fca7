#include <unistd.h>

#include "cuda/sysfs.h"
#include "tests/support/program.h"

static struct host_kind limits(struct scratch *scratch)
{
    struct host_kind kind = {.cpus = 64000, .memory = 1ULL << 40};
    sysfs_apply_limits(scratch->arena, scratch->folder, &kind);
    return kind;
}

static void the_tightest_ancestor_limits_a_group(void **state)
{
    assert_int_equal(limits(*state).memory, 1ULL << 40);
    scratch_write(*state, "proc/self/cgroup", "0::/slurm/job_7/step_0\n");
    scratch_write(*state, "sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
    scratch_write(*state, "sys/fs/cgroup/slurm/job_7/step_0/cpu.max", "max 100000\n");
    scratch_write(*state, "sys/fs/cgroup/slurm/job_7/memory.max", "4096000\n");
    scratch_write(*state, "sys/fs/cgroup/slurm/memory.max", "8192000\n");
    scratch_write(*state, "sys/fs/cgroup/cpu.max", "250000 100000\n");
    assert_int_equal(limits(*state).memory, 4096000);
    assert_int_equal(limits(*state).cpus, 2500);
}

static void the_older_hierarchy_limits_memory(void **state)
{
    scratch_write(*state, "proc/self/cgroup", "5:cpuset:/a\n4:memory:/docker/abc\n");
    scratch_write(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "1048576\n");
    assert_int_equal(limits(*state).memory, 1048576);
}

static void available_memory_is_within_the_limit(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "proc/meminfo", "MemFree:    1000 kB\nMemAvailable:    3000 kB\n");
    assert_int_equal(sysfs_available_memory(scratch->arena, scratch->folder), 3000 << 10);
    scratch_write(scratch, "proc/self/cgroup", "0::/\n");
    scratch_write(scratch, "sys/fs/cgroup/memory.max", "4096\n");
    assert_int_equal(sysfs_available_memory(scratch->arena, scratch->folder), 4096);
}

static void add_device(struct scratch *scratch, const char *link, const char *path,
                       const char *numa)
{
    struct arena *arena = scratch->arena;
    scratch_write(scratch, text_format(arena, "sys/devices/%s/numa_node", path), numa);
    scratch_write(scratch, text_format(arena, "sys/%s-beside", link), "");
    assert_int_equal(symlink(scratch_path(scratch, text_format(arena, "sys/devices/%s", path)),
                             scratch_path(scratch, text_format(arena, "sys/%s", link))),
                     0);
}

static void each_gpu_gets_its_nearest_card(void **state)
{
    struct scratch *scratch = *state;
    const char *addresses[] = {"g0", "g1", "g2", "g3", "absent", NULL};
    struct gpu gpus[COUNT_OF(addresses)] = {0};
    add_device(scratch, "bus/pci/devices/g0", "pci0/switch/g0", "0\n");
    add_device(scratch, "bus/pci/devices/g1", "pci0/switch/g1", "0\n");
    add_device(scratch, "bus/pci/devices/g2", "pci0/switch2/g2", "0\n");
    add_device(scratch, "bus/pci/devices/g3", "pci8/g3", "1\n");
    add_device(scratch, "class/net/eth0/device", "pci0/switch/e", "0\n");
    sysfs_find_nics(scratch->arena, scratch->folder, addresses, gpus, COUNT_OF(gpus));
    assert_string_equal(gpus[3].nic, "eth0");

    add_device(scratch, "class/infiniband/mlx5_0/device", "pci0/switch2/a", "0\n");
    add_device(scratch, "class/infiniband/mlx5_1/device", "pci0/switch/b", "0\n");
    add_device(scratch, "class/infiniband/mlx5_2/device", "pci0/switch/c", "0\n");
    add_device(scratch, "class/infiniband/mlx5_3/device", "pci9/d", "1\n");
    sysfs_find_nics(scratch->arena, scratch->folder, addresses, gpus, COUNT_OF(gpus));
    const char *nearest[] = {"mlx5_1", "mlx5_2", "mlx5_0", "mlx5_3", NULL, NULL};
    for (size_t i = 0; i < COUNT_OF(gpus); i++)
        assert_true(text_equal(gpus[i].nic, nearest[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_tightest_ancestor_limits_a_group),
        SCRATCH_TEST(the_older_hierarchy_limits_memory),
        SCRATCH_TEST(available_memory_is_within_the_limit),
        SCRATCH_TEST(each_gpu_gets_its_nearest_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
