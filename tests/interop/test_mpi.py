"""Open MPI 4 and 5 start every rank on its planned host."""

import signal

from harness import CPU_HOSTS, DPENGINE, GPU_HOSTS, OPEN_MPI, REPORT, Interop, records

SCATTERED = [{"match": f"/task:{t}", "hosts": f"n{h}"} for t, h in enumerate([2, 0, 2, 1, 2])]
ONE_EACH = {"name": "w", "device": "cpu", "max_tasks_per_host": 1}


class OpenMpi4(Interop):
    version = 4
    rankfile_options = ["-rf", "ranks"]

    def setUp(self):
        super().setUp()
        self.use_open_mpi(self.version)
        self.assertIn(f"(Open MPI) {self.version}.", self.call("mpirun", "--version"))

    def test_run_checks_and_starts_each_rank_where_it_was_planned(self):
        self.give_hosts_gpus()
        self.request({"name": "w", "tasks": 5}, rules=SCATTERED, cluster=GPU_HOSTS)
        output = self.call(DPENGINE, "run", "job.yaml", "--", *REPORT)
        self.assertEqual(self.errors, "")
        self.assertEqual(records(output), self.planned())
        self.assertEqual({row["check"] for row in self.assignments()}, {"passed"})

    def test_check_reaches_other_hosts(self):
        self.request(ONE_EACH | {"tasks": 4}, cluster=CPU_HOSTS)
        self.call(DPENGINE, "plan", "job.yaml")
        self.assertEqual({row["check"] for row in self.assignments()}, {"unchecked"})
        self.call(DPENGINE, "check", "job")
        self.assertEqual({row["check"] for row in self.assignments()}, {"passed"})

    def test_much_output_from_here_and_elsewhere_arrives_whole(self):
        cluster = {"hosts": [{"names": "localhost,n[0-2]", "gpus": {"count": 0}}]}
        job = ONE_EACH | {"tasks": 4, "env": {"LONG": "x" * 100000}}
        self.request(job | {"command": "seq 200000; echo ${#LONG}"}, cluster=cluster)
        lines = self.call(DPENGINE, "run", "job.yaml").splitlines()
        for task in range(4):
            own = [int(line[6:]) for line in lines if line.startswith(f"[w:{task}] ")]
            self.assertTrue(own == [*range(1, 200001), 100000])

    def test_signals_and_the_first_failure_cross_hosts(self):
        command = "trap '[ $RANK = 1 ] && exit 6' USR1; echo up; while :; do sleep 0.1; done"
        self.request(ONE_EACH | {"tasks": 3, "command": command}, cluster=CPU_HOSTS)
        run = self.start(DPENGINE, "run", "job.yaml")
        for _ in range(3):
            self.assertIn("up", run.stdout.readline())
        run.send_signal(signal.SIGUSR1)
        self.finish(run, 6)

    def test_an_unknown_and_a_hung_host_are_routed_around(self):
        self.give_hosts_gpus()
        (self.folder.parent / "n0.env").write_text("exec sleep 600\n")
        self.env["DPENGINE_HOST_TIMEOUT"] = "10s"
        cluster = {"hosts": [{"names": "absent,n[0-3]", "gpus": {"count": 0}}]}
        self.request(ONE_EACH | {"tasks": 3}, cluster=cluster)
        output = self.call(DPENGINE, "run", "job.yaml", "--", *REPORT)
        self.assertRegex(self.errors, "absent.* did not answer")
        self.assertRegex(self.errors, "n0.* did not answer: nothing came within 10 s")
        self.assertEqual(sorted(rank["host"] for rank in records(output)), ["n1", "n2", "n3"])

    def test_gpus_stay_held_after_kill_9_until_the_tasks_end(self):
        cluster = {"hosts": [{"names": "n0", "gpus": {"count": 1}}]}
        job = {"name": "w", "command": "echo up; until [ -e end ]; do sleep 0.1; done"}
        self.request(job, cluster=cluster)
        run = self.start(DPENGINE, "run", "job.yaml", "--no-check")
        self.assertIn("up", run.stdout.readline())
        run.kill()
        self.call(DPENGINE, "plan", "job.yaml", status=3)
        (self.folder / "end").touch()
        self.finish(run, -signal.SIGKILL)
        self.call(DPENGINE, "run", "job.yaml", "--no-check", "--wait=5m")

    def test_the_rankfile_export(self):
        self.request({"name": "w", "tasks": 5}, rules=SCATTERED, cluster=GPU_HOSTS)
        self.call(DPENGINE, "plan", "job.yaml")
        for kind, name in ("mpi", "ranks"), ("slurm", "hosts"), ("env", "env.sh"):
            self.export(kind, name)
        task = ["sh", "-c", '. ./env.sh && exec "$@"', "sh", *REPORT]
        output = self.call("mpirun", "-np", 5, *self.rankfile_options, *task)
        self.assertEqual(records(output), self.planned())

    def test_the_rankfile_does_not_crowd_ranks_onto_one_socket(self):
        self.request({"name": "w"}, cluster={"hosts": [{"names": "login", "gpus": {"count": 0}}]})
        self.call(DPENGINE, "plan", "job.yaml")
        self.export("mpi", "ranks")
        lstopo = OPEN_MPI[5] / "lstopo-no-graphics"
        self.call(lstopo, "--input", "package:2 core:1 pu:1", "two.xml")
        for name in "HWLOC_XMLFILE", "PRTE_MCA_hwloc_use_topo_file":
            self.env[name] = str(self.folder / "two.xml")
        self.env["HWLOC_THISSYSTEM"] = "1"
        options = {4: ["-rf", "ranks"], 5: ["--map-by", "rankfile:file=ranks"]}[self.version]
        self.assertEqual(self.call("mpirun", "-np", 1, *options, "nproc"), "2\n")


class OpenMpi5(OpenMpi4):
    version = 5
    rankfile_options = ["--map-by", "rankfile:file=ranks:oversubscribe", "--hostfile", "hosts"]
