"""Uses the pages of `-o html` in a real browser: page_browser.py PROGRAM [TEST...]"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from browser import Browser

PROGRAM = Path(sys.argv.pop(1)).resolve()
MARKUP = "</script><img src=x onerror=alert(1)><!--"


def cluster(racks, hosts_in_rack, model="H100", rack_name="r{}"):
    def rack(r):
        names = f"n[{r * hosts_in_rack}-{(r + 1) * hosts_in_rack - 1}]"
        return {"names": names, "at": {"pod": f"p{r // 16}", "rack": rack_name.format(r)}}

    gpus = {"count": 8, "model": model, "nvlink": "all"}
    hosts = [rack(r) for r in range(racks)]
    return {"levels": ["pod", "rack"], "defaults": {"gpus": gpus}, "hosts": hosts}


def trainer(*shape):
    return {"name": "trainer", "mesh": {"shape": shape, "axes": ["pp", "dp", "tp"]}}


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        profile = cls.enterClassContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        cls.browser = Browser(Path(profile))
        cls.addClassCleanup(cls.browser.close)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def tearDown(self):
        for trouble in (
            "Runtime.exceptionThrown",
            "Log.entryAdded",
            "Page.javascriptDialogOpening",
        ):
            self.assertEqual(self.browser.seen(trouble), [])
        self.assertEqual(len(self.browser.seen("Network.requestWillBeSent")), 1)

    def dpengine(self, *words, request=None):
        environment = {"PATH": os.environ["PATH"], "DPENGINE_DB": str(self.folder / "store.db")}
        environment["DPENGINE_CLAIMS_DIR"] = str(self.folder)
        done = subprocess.run(
            [PROGRAM, *words],
            input=json.dumps(request),
            env=environment,
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def plan(self, on, *jobs, name="demo", fragment="", **keys):
        """Opens the page of a new placement, and returns the placement's JSON."""
        request = {"name": name, "cluster": on, "jobs": jobs, **keys}
        page = self.folder / "plan.html"
        page.write_text(self.dpengine("plan", "-", "-o", "html", request=request))
        self.browser.open(page, fragment)
        return json.loads(self.dpengine("show", name, "-o", "json"))

    def text(self, selector):
        return self.browser.evaluate(f"document.querySelector('{selector}').innerText")

    def each(self, selector, expression):
        found = f"document.querySelectorAll('{selector}')"
        return self.browser.evaluate(f"Array.from({found}, (node) => {expression})")

    def lit(self):
        return sorted(int(text.rstrip("+")) for text in self.each(".lit.planned", "node.innerText"))

    def point_at_rank(self, rank, click=False):
        cells = "[...document.querySelectorAll('.planned')]"
        self.browser.point(f"{cells}.find((cell) => cell.innerText === '{rank}')", click=click)

    def test_every_rank_is_drawn_on_its_gpu(self):
        plan = self.plan(cluster(4, 3), trainer(2, 4, 8))
        drawn = self.each(
            ".host", "[...node.querySelectorAll('.name, .device')].map(n => n.innerText)"
        )
        hosts = {name: cells for name, *cells in drawn}
        self.assertEqual(sum(bool(cell) for cells in hosts.values() for cell in cells), 64)
        for each in plan["assignments"]:
            self.assertEqual(hosts[each["host"]][each["physical"]], str(each["rank"]))
        self.assertIn(f"{plan['cost']:,}", self.text("#figures"))

    def test_seconds_lead_and_each_uplink_shows_its_load(self):
        on = cluster(2, 2) | {"oversubscription": {"rack": 4}}
        on["defaults"]["nics"] = {"count": 8, "speed": "8Gb/s"}
        job = trainer(1, 4, 8)
        job["mesh"]["traffic"] = {"dp": "1GB", "tp": "45GB"}
        self.plan(on, job)
        self.assertEqual(
            self.each("#figures dd", "node.innerText")[:3], ["2.10 s", "2.10 s", "1.10 s"]
        )
        self.assertIn("1.00GB, rack uplink", self.text("#panels"))
        self.assertEqual(
            self.each("section .legend > span", "node.innerText")[:3],
            ["this plan", "set by an uplink", "host order"],
        )
        loads = self.each("#map .uplink", "node.innerText")
        self.assertEqual(loads, ["uplink 100% busy on dp: 8.00GB in 2.00 s"] * 2)
        self.assertEqual(len(self.each("#map .bottleneck", "1")), 2)
        self.browser.point("document.querySelector('#panels .link')", click=True)
        self.assertEqual(self.text("#details h2"), "rack p0/r0")

    def test_without_bytes_the_page_says_what_is_missing(self):
        self.plan(cluster(2, 2), trainer(2, 2, 8))
        self.assertIn("does not state its traffic in bytes", self.text("#caveats"))
        self.assertIn("its weights are guesses", self.text("#caveats"))

    def test_pointing_lights_a_ranks_groups_and_clicking_keeps_them(self):
        self.plan(cluster(4, 3), trainer(2, 4, 8))
        groups = sorted({3, 11, 19, 27, 43, *range(8, 16)})
        self.point_at_rank(11)
        self.assertEqual(self.lit(), groups)
        self.assertIn("/job:trainer/replica:0/task:11/device:GPU:", self.text("#details"))
        self.browser.point("document.querySelector('h1')")
        self.assertEqual(self.lit(), [])
        self.point_at_rank(11, click=True)
        self.browser.point("document.querySelector('h1')")
        self.assertEqual(self.lit(), groups)

    def test_one_box_shows_indices_models_shares_and_nvlinks(self):
        gpus = {"count": 4, "model": ["L40S", "A100", "Tesla T4", "A100"], "nvlink": [[1, 3]]}
        on = {"hosts": [{"names": "box", "gpus": gpus | {"memory": "16GiB"}}]}
        self.plan(on, {"name": "other", "model": "L40S", "share": 0.25}, name="other")
        self.dpengine("drain", "box:2", "--reason", "fan")
        notebook = {"name": "notebook", "model": "L40S", "replicas": 2, "share": 0.125}
        self.plan(on, {"name": "train", "tasks": 2, "within": "nvlink"}, notebook)
        parts = "[...node.querySelectorAll('.index, .facts > *, .users > *')].map(n => n.innerText)"
        shared = ["notebook, 2 ranks 25%", "placement 1 25%", "free 50%"]
        self.assertEqual(
            self.each(".gpu", parts),
            [
                ["GPU 0", "L40S", "16GiB", *shared],
                ["GPU 1", "A100", "16GiB · NVLink to 3", "train rank 0"],
                ["GPU 2", "T4", "16GiB", "drained"],
                ["GPU 3", "A100", "16GiB · NVLink to 1", "train rank 1"],
            ],
        )
        self.assertIn("held", self.text("#legend"))
        widths = self.each(".gpu:first-child .bar > *", "node.offsetWidth")
        self.assertEqual([round(8 * width / sum(widths)) for width in widths], [1, 1, 2, 4])
        rows = self.each(".gpu", "node.getBoundingClientRect().toJSON()")
        [line] = self.each(".board path", "node.getBoundingClientRect().toJSON()")
        self.assertTrue(rows[1]["top"] < line["top"] < rows[1]["bottom"])
        self.assertTrue(rows[3]["top"] < line["bottom"] < rows[3]["bottom"])
        self.browser.point("document.querySelectorAll('.gpu')[3]")
        self.assertEqual(self.each(".lit .index", "node.innerText"), ["GPU 1", "GPU 3"])

    def test_a_shared_gpu_shows_each_jobs_colour(self):
        guest = {"name": "guest", "colocate_with": "actor"}
        self.plan(cluster(1, 5), {"name": "actor", "tasks": 2}, guest)
        bands = self.each(".planned", "node.style.backgroundImage.match(/rgba?\\(.*?\\)/g)")
        self.assertEqual([len(set(colours or ())) for colours in bands], [2, 0])
        self.assertIn("shared by several ranks", self.text("#legend"))

    def test_groups_follow_nested_ids_and_every_mesh(self):
        meshes = [{"ids": [[0, 5, 2], [3, 4, 1]], "axes": ["a", "b"]}, {"ids": [5, 6, 7]}]
        meshes.append({"shape": [8, 1], "axes": ["all", "one"]})
        self.plan(cluster(1, 5), {"name": "w", "mesh": meshes})
        self.browser.type("#search", "a=0")
        self.assertEqual(self.lit(), [0, 2, 5])
        self.browser.type("#search", "5")
        self.assertEqual(
            self.each(".groups td:first-child", "node.innerText"), ["a 0", "b 1", "d0 0", "all 5"]
        )

    def test_search(self):
        plan = self.plan(
            cluster(4, 3), trainer(2, 4, 8), {"name": "eval", "replicas": 2, "tasks": 2}
        )
        rank = plan["assignments"][20]
        for query, heading in [
            ("20", "trainer rank 20"),
            (" Trainer RANK 20 ", "trainer rank 20"),
            (rank["device"], "trainer rank 20"),
            (f"{rank['host']}:{rank['physical']}", "trainer rank 20"),
            ("pp=1 dp=2 tp=3", "trainer rank 51"),
            ("eval replica 1 rank 0", "eval replica 1 rank 0"),
            ("eval", "4 ranks"),
            ("dp=3", "16 ranks"),
            ("p0/r1", "rack p0/r1"),
            ("n10", "n10"),
            ("64", "Nothing matches “64”"),
            ("(", "Nothing matches “(”"),
        ]:
            self.browser.type("#search", query)
            self.assertEqual(self.text("#details h2"), heading, query)

    def test_colour_by_any_axis(self):
        for colouring, colours in [("job", 1), ("axis+pp", 2), ("axis+dp", 4), ("axis+tp", 8)]:
            self.plan(cluster(4, 3), trainer(2, 4, 8), fragment=f"#colour={colouring}")
            self.assertEqual(len(set(self.each(".planned", "node.style.backgroundColor"))), colours)

    def test_holds_drains_relaxations_and_moves(self):
        on, job = cluster(2, 3), {"name": "w", "tasks": 12, "within": "host"}
        self.plan(on, {"name": "other", "tasks": 3, "hosts": "n3"}, name="other")
        lost = self.plan(on, job, soft_placement=True)["assignments"][0]
        self.dpengine("drain", f"{lost['host']}:{lost['physical']}", "--reason", "test")
        self.plan(on, job, soft_placement=True)
        self.assertEqual(len(self.each(".device.held", "1")), 3)
        self.assertEqual(len(self.each(".device.drained", "1")), 1)
        self.assertIn("Relaxed w asked for “within: host”", self.text("#caveats"))
        self.assertIn(f"w rank 0\t{lost['host']}:{lost['physical']} → ", self.text("#panels"))
        self.browser.point("document.querySelector('.device.held')")
        self.assertIn("held by placement 1", self.text("#details"))

    def test_check_results(self):
        self.plan({"hosts": [{"names": "localhost", "gpus": {"count": 0}}]}, {"name": "w"})
        self.assertIn("1 passed", self.text("#panels"))
        self.browser.point("document.querySelector('.gpu')")
        self.assertIn("check: passed", self.text("#details"))

    def test_names_stay_text(self):
        job = {
            "name": "w",
            "tasks": 2,
            "tensors": [{"name": MARKUP, "shape": [4], "dtype": "int8"}],
        }
        on = cluster(2, 1, model=MARKUP, rack_name="<img src=x>{}")
        on["defaults"]["gpus"]["memory"] = "1GiB"
        self.plan(on, job, name=MARKUP)
        self.browser.point("document.querySelector('.gpu')")
        for part in ("h1", "#map", "#details", "#panels"):
            self.assertIn(MARKUP, self.text(part))
        self.browser.type("#search", MARKUP)
        self.assertEqual(self.each("img", "1"), [])

    def test_131072_ranks_stay_folded(self):
        plan = self.plan(cluster(512, 32), trainer(16, 1024, 8))
        self.assertLess(len(self.each("*", "1")), 5000)
        on_host = {(a["host"], a["physical"]): a["rank"] for a in plan["assignments"]}
        self.browser.point("document.querySelectorAll('canvas')[1]", 2.5 / 8, 5.5 / 32, click=True)
        self.assertEqual(self.text("#details h2"), f"trainer rank {on_host['n37', 2]}")
        self.assertEqual(self.text(".device.pointed"), str(on_host["n37", 2]))

        last = plan["assignments"][-1]
        self.browser.type("#search", "131071")
        self.assertIn(f"{last['host']} GPU {last['physical']}", self.text("#details"))
        top = self.each(".frame.pointed", "node.getBoundingClientRect().top")
        self.assertTrue(any(0 < each < 800 for each in top), top)
        self.assertLess(len(self.each("*", "1")), 5000)

    def test_a_large_cluster_without_levels(self):
        on = {"hosts": [{"names": "n[0-99999]", "gpus": {"count": 1}}]}
        self.plan(on, {"name": "w", "tasks": 2, "hosts": "n[99998-99999]"})
        self.assertLess(len(self.each("*", "1")), 5000)
        self.browser.type("#search", "n99999")
        self.assertEqual(len(self.lit()), 1)


if __name__ == "__main__":
    unittest.main(verbosity=2)
