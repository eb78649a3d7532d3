"""Runs `kpindex expand` over the partitions of a corpus, on a Spark cluster.

The output is a folder of JSONL files with the documents of one process, in the same order.
Options after `--` go to `kpindex expand`.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyspark import RDD, SparkFiles, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

# In a whole corpus this is a mistake, but one partition may well hold nothing else.
ALL_INVALID = "no record is valid"


@dataclass(frozen=True)
class Kpindex:
    """The program on the executors, and the options for its `expand`."""

    program: str
    options: Sequence[str]

    def invalid_records(self, records: Iterable[bytes]) -> Iterator[str]:
        """Reads the records without a model, which takes next to no time."""
        with tempfile.TemporaryDirectory() as folder:
            listing = Path(folder, "invalid.jsonl")
            options = ["--generator=none", f"--invalid-file={listing}"]
            for _ in self.run(records, [*without_generator(self.options), *options]):
                pass
            if listing.exists():
                with listing.open(encoding="utf-8") as lines:
                    # The file and line are those of the partition, which say nothing.
                    for entry in map(json.loads, lines):
                        yield json.dumps(
                            {key: entry[key] for key in ("cause", "record")}
                        )

    def expand(self, records: Iterable[bytes]) -> Iterator[str]:
        return self.run(records, [*self.options, f"--invalid-file={os.devnull}"])

    def run(self, records: Iterable[bytes], options: Sequence[str]) -> Iterator[str]:
        """Raises if the program fails, so that Spark drops its output and tries again."""
        shipped = SparkFiles.get(self.program)
        task = TaskContext.get()
        command = [
            shipped if os.path.isfile(shipped) else self.program,
            "expand",
            f"--threads={math.ceil(task.cpus()) if task else 1}",
            *options,
        ]
        # A file and not a pipe, which would need a thread whose errors could cut the input short.
        with (
            tempfile.NamedTemporaryFile(suffix=".jsonl") as source,
            tempfile.TemporaryFile() as messages,
        ):
            source.writelines(record + b"\n" for record in records)
            source.flush()
            with subprocess.Popen(
                [*command, source.name],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=messages,
            ) as process:
                for line in process.stdout or []:
                    yield line.rstrip(b"\n").decode()
            messages.seek(0)
            cause = messages.read().decode(errors="replace")[-2000:]
        if process.returncode != 0 and ALL_INVALID not in cause:
            raise RuntimeError(f"kpindex ended with {process.returncode}: {cause}")


def without_generator(options: Sequence[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--generator")
    return parser.parse_known_args(options)[1]


def read(spark: SparkSession, paths: list[str], is_parquet: bool) -> DataFrame:
    """Each record as JSON, with its place in the corpus."""
    if is_parquet:
        files = spark.read.parquet(*paths)
        record = sql.to_json(sql.struct("*"), {"ignoreNullFields": "false"})
    else:
        files = spark.read.text(paths, lineSep="\n", recursiveFileLookup=True)
        files = files.where(sql.col("value").rlike(r"\S"))
        record = sql.col("value")
    return files.select(
        sql.col("_metadata.file_path").alias("file"),
        sql.col("_metadata.file_block_start").alias("block"),
        sql.monotonically_increasing_id().alias("row"),
        # As bytes, since Spark would silently replace those that are not UTF-8.
        record.cast("binary").alias("record"),
    )


def in_batches(corpus: DataFrame, size: int) -> "RDD[bytes]":
    """By place, so that the order stays, and a retry gets the same records."""
    place = ["file", "block", "row"]
    batches = max(1, math.ceil(corpus.count() / size))
    ordered = corpus.repartitionByRange(batches, *place).sortWithinPartitions(*place)
    return ordered.select("record").rdd.map(lambda row: bytes(row.record))


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="+", help="JSONL files or folders")
    parser.add_argument("--parquet", action="store_true", help="the corpus is Parquet")
    parser.add_argument("--output", required=True, help="a new folder")
    parser.add_argument(
        "--invalid-output", help="skip invalid records, and list them in this folder"
    )
    parser.add_argument(
        "--kpindex",
        default="kpindex",
        help="the program: on the executors' path, or in what --archives ships",
    )
    parser.add_argument(
        "--batch", type=int, default=20_000, help="documents a task (default: 20000)"
    )
    given = sys.argv[1:]
    split = given.index("--") if "--" in given else len(given)
    arguments, options = parser.parse_args(given[:split]), given[split + 1 :]
    if arguments.batch < 1:
        parser.error("--batch must be at least 1")
    # Each would act on every partition apart, and lose documents or repeat ids.
    for option in options:
        if option.split("=")[0] in ("--generate-ids", "--output", "--json"):
            parser.error(f"{option} cannot be used on partitions")
    return arguments, options


def main() -> None:
    arguments, options = parse_arguments()
    kpindex = Kpindex(arguments.kpindex, options)
    spark = SparkSession.builder.appName("kpindex expand").getOrCreate()
    corpus = read(spark, arguments.corpus, arguments.parquet)
    records = in_batches(corpus, arguments.batch)

    # First, so that a bad record is found before the model's hours are spent.
    invalid = records.mapPartitions(kpindex.invalid_records).cache()
    if count := invalid.count():
        if not arguments.invalid_output or count == records.count():
            sys.exit(
                f"error: invalid records: {count}, such as {invalid.first():.1000}\n"
                "--invalid-output skips them, if any record is valid"
            )
        invalid.coalesce(1).saveAsTextFile(arguments.invalid_output)
        print(f"warning: skipping invalid records: {count}", file=sys.stderr)

    documents = records.mapPartitions(kpindex.expand).map(lambda line: (line,))
    table = spark.createDataFrame(documents, "value string")
    table.write.text(arguments.output, compression="gzip")
    spark.stop()


if __name__ == "__main__":
    main()
