"""A small program for the lessons to run. It needs only Python, so the lessons work on any system.

python penguins.py clean                 copy the complete rows to out/clean.csv
python penguins.py count COLUMN          how many penguins have each value
python penguins.py mean COLUMN [SPECIES] the mean of a measurement
python penguins.py save NAME TEXT...     write lines to out/NAME

A last argument such as +2s makes it take that long, so that a class can watch.
"""

import csv
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

RAW, OUT = Path("data/penguins.csv"), Path("out")


def read(file):
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def column(name, species=None):
    rows = read(OUT / "clean.csv")
    if name not in rows[0]:
        sys.exit(f"There is no column {name!r}. There are: {', '.join(rows[0])}")
    return [row[name] for row in rows if species in (None, row["species"])]


def clean():
    rows = read(RAW)
    complete = [row for row in rows if "NA" not in row.values()]
    with (OUT / "clean.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(complete)
    print(f"Kept {len(complete)} of {len(rows)} penguins")


def count(name):
    print(", ".join(f"{value}: {number}" for value, number in Counter(column(name)).most_common()))


def mean(name, species=None):
    print(round(statistics.mean(map(float, column(name, species))), 1))


def save(name, *lines):
    (OUT / name).write_text("\n".join(lines) + "\n")
    print(f"Wrote out/{name}")


command, *arguments = sys.argv[1:]
if arguments and arguments[-1].startswith("+"):
    time.sleep(float(arguments.pop().strip("+s")))
OUT.mkdir(exist_ok=True)
{"clean": clean, "count": count, "mean": mean, "save": save}[command](*arguments)
