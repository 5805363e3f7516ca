"""Time and memory to read a table of 20 columns and store it, as CSV and as Parquet."""

import argparse
import multiprocessing
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv, parquet

from mixwell.data import encode, read_table

MEGABYTE = 1e6


def make_table(rows: int) -> pa.Table:
    """14 columns of full-precision numbers, 2 rounded, 2 of whole numbers and 2 of labels."""
    rng = np.random.default_rng(0)
    columns = {f"x{index}": rng.normal(size=rows) for index in range(14)}
    columns |= {f"rounded{index}": rng.normal(50, 10, rows).round(2) for index in range(2)}
    columns |= {"count": rng.poisson(4, rows), "subject": rng.integers(rows // 20, size=rows)}
    columns |= {"arm": rng.choice(["control", "low", "high"], rows)}
    columns |= {"site": rng.choice([f"site {index}" for index in range(300)], rows)}
    return pa.table(columns)


def measure(path: Path, warm_up: Path) -> tuple[float, float, float, int]:
    """Seconds, peak extra memory, the longest wait of another thread, and stored bytes."""
    read_table(warm_up.read_bytes(), warm_up.name)
    content = path.read_bytes()
    process, done = psutil.Process(), threading.Event()
    before = peak = process.memory_info().rss
    stall = 0.0

    def watch() -> None:
        nonlocal peak, stall
        last = time.perf_counter()
        while not done.wait(0.002):
            peak = max(peak, process.memory_info().rss)
            now = time.perf_counter()
            stall, last = max(stall, now - last), now

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    stored = encode(read_table(content, path.name))
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return seconds, peak - before, stall, len(stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 300_000, 1_000_000])
    options = parser.parse_args()
    print("| Format | Rows | File, MB | Seconds | µs a row | Extra memory, MB | Stored, MB | Stall, ms |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, write in [("CSV", csv.write_csv), ("Parquet", parquet.write_table)]:
            path, warm_up = (Path(folder, f"{stem}.{name.lower()}") for stem in ("table", "small"))
            write(make_table(100), warm_up)
            for rows in options.rows:
                write(make_table(rows), path)
                # A new process each time, so that memory kept from the last reading hides nothing.
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, memory, stall, stored = pool.apply(measure, (path, warm_up))
                print(
                    f"| {name} | {rows:,} | {path.stat().st_size / MEGABYTE:.0f} | {seconds:.2f} "
                    f"| {1e6 * seconds / rows:.1f} | {memory / MEGABYTE:.0f} | {stored / MEGABYTE:.0f} "
                    f"| {1000 * stall:.0f} |"
                )


if __name__ == "__main__":
    main()
