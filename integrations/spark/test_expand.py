"""Runs the Spark job on a cluster of two executors on this machine's loopback address.

KPINDEX names the program, by default target/release/kpindex.
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import unittest
from pathlib import Path

import psutil
import pyarrow
import pyarrow.parquet

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
KPINDEX = Path(os.environ.get("KPINDEX", ROOT / "target/release/kpindex")).resolve()
TIMEOUT = 900


class SparkJobTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.log = self.folder / "spark.log"
        sample = (ROOT / "sample/corpus.jsonl").read_text().splitlines()
        (self.folder / "corpus").mkdir()
        # The later file is the larger, which Spark reads first.
        for name, copies in [("a", 2), ("b", 4)]:
            records = [
                {"key": f"{name}{number}", "title": row["title"], "text": row["text"]}
                for number, row in enumerate(map(json.loads, sample * copies))
            ]
            lines = "".join(json.dumps(record) + "\n" for record in records)
            (self.folder / f"corpus/{name}.jsonl").write_text(lines)
        with (self.folder / "corpus/a.jsonl").open("ab") as file:
            file.write(b'{"key": "latin", "text": "caf\xe9"}\n')

    def kpindex(self, arguments: str) -> bytes:
        command = [str(KPINDEX), *arguments.split()]
        return subprocess.check_output(command, cwd=self.folder)

    def submit(self, spark: str, *job: str) -> psutil.Popen:
        tools = Path(sys.executable).parent
        command = [str(tools / "spark-submit"), *spark.split()]
        for setting in [
            "spark.ui.enabled=false",
            "spark.master.rest.enabled=false",
            "spark.driver.host=127.0.0.1",
            "spark.executor.memory=512m",
            # So short a run is over before the optimising compiler pays.
            "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1",
            "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1",
        ]:
            command += ["--conf", setting]
        process = psutil.Popen(
            [*command, str(HERE / "expand.py"), *job],
            cwd=self.folder,
            env=os.environ
            | {
                "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
                "PYSPARK_PYTHON": sys.executable,
                "SPARK_LOCAL_IP": "127.0.0.1",
                "SPARK_LOCAL_HOSTNAME": "localhost",
            },
            stdout=self.enterContext(self.log.open("wb")),
            stderr=subprocess.STDOUT,
        )
        self.addCleanup(stop, process)
        return process

    def test_a_killed_executor_changes_nothing(self) -> None:
        self.kpindex("setup --bundle bundle --device cpu")
        with tarfile.open(
            self.folder / "bundle.tgz", "w:gz", compresslevel=0
        ) as archive:
            archive.add(self.folder / "bundle", ".")
        job = self.submit(
            "--master local-cluster[2,1,1024] --archives bundle.tgz#bundle",
            *["corpus", "--output=out", "--invalid-output=invalid", "--batch=32"],
            *["--kpindex=bundle/kpindex", "--", "--id-field=key", "--device=cpu"],
        )
        deadline = time.monotonic() + TIMEOUT
        while not (executor := executor_running_the_model(job)):
            self.assertIsNone(job.poll(), self.log.read_text()[-5000:])
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.1)
        executors = [child for child in job.children() if is_executor(child)]
        self.assertEqual(len(executors), 2)
        executor.kill()

        self.assertEqual(job.wait(TIMEOUT), 0, self.log.read_text()[-5000:])
        self.assertRegex(self.log.read_text(), "Lost task .*ExecutorLostFailure")
        alone = self.kpindex("expand corpus --id-field key --skip-invalid --device cpu")
        self.assertEqual(alone.count(b'"absent":'), 120)
        parts = self.kpindex("expand out --generator none")
        self.assertEqual(parts, alone)
        invalid = json.loads((self.folder / "invalid/part-00000").read_text())
        self.assertIn("not UTF-8", invalid["cause"])

    def test_an_invalid_record_stops_the_job_before_the_model_runs(self) -> None:
        options = [f"--kpindex={KPINDEX}", "--", "--id-field=key"]
        job = self.submit("--master local[1]", "corpus", "--output=out", *options)
        self.assertEqual(job.wait(TIMEOUT), 1)
        self.assertRegex(self.log.read_text(), "invalid records: 1, .*not UTF-8.*latin")
        self.assertFalse((self.folder / "out").exists())

    def test_parquet_gives_the_documents_of_one_process(self) -> None:
        rows = [
            {"id": 2, "title": "Café", "text": "a\nb", "tags": ["c"], "year": None},
            {"id": 1, "title": None, "text": "d", "tags": [], "year": 1999},
        ]
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(rows), self.folder / "a.parquet"
        )
        options = ["--parquet", f"--kpindex={KPINDEX}", "--", "--generator", "none"]
        job = self.submit("--master local[1]", "a.parquet", "--output=out", *options)
        self.assertEqual(job.wait(TIMEOUT), 0, self.log.read_text()[-5000:])
        alone = self.kpindex("expand a.parquet --generator none")
        self.assertEqual(self.kpindex("expand out --generator none"), alone)
        self.assertEqual(alone.count(b"\n"), 2)


def is_executor(process: psutil.Process) -> bool:
    return any(word.endswith("ExecutorBackend") for word in process.cmdline())


def executor_running_the_model(job: psutil.Process) -> psutil.Process | None:
    for process in job.children(recursive=True):
        try:
            if f"--invalid-file={os.devnull}" in process.cmdline():
                return next(filter(is_executor, process.parents()))
        except psutil.NoSuchProcess:
            continue
    return None


def stop(job: psutil.Popen) -> None:
    if job.poll() is None:
        for process in [*job.children(recursive=True), job]:
            process.kill()
        job.wait()


if __name__ == "__main__":
    unittest.main()
