import gc
import logging

import pytest

from tagma_nb import Logger, clip, generate_run_id, tail_lines, truncate_for_name

HELLO = "tasks: [{id: a, command: echo hello}]"


def folders(tmp_path):
    return sorted(each.name for each in (tmp_path / ".tagma" / "logs").iterdir())


def test_the_oldest_logs_are_pruned_and_other_names_are_left(run, tmp_path):
    run(HELLO, run_id="mine")
    runs = [run(HELLO, max_log_runs=2) for _ in range(4)]
    assert folders(tmp_path) == ["mine", runs[2].id, runs[3].id]
    assert runs[0]["a"].value == "hello"
    run(HELLO, max_log_runs=0)
    assert len(folders(tmp_path)) == 4


def test_pruning_spares_a_live_run_and_output_that_is_still_held(run, load, tmp_path):
    live = load("tasks: [{id: a, command: sleep 60}]").start()
    large = run("tasks: [{id: a, command: seq 100000}]")
    last = run(HELLO, max_log_runs=1)
    assert folders(tmp_path) == [live.id, large.id, last.id] and large["a"].value.endswith("\n100000")
    live.abort()
    live.wait()
    del large
    gc.collect()
    assert [run(HELLO, max_log_runs=1).id] == folders(tmp_path)


def test_a_run_id_is_used_once(run, refusal):
    run(HELLO, run_id="same")
    assert "already" in str(refusal(HELLO, run_id="same"))


def test_run_ids_sort_by_age():
    ids = [generate_run_id() for _ in range(100)]
    assert ids == sorted(set(ids))


def test_the_loggers_levels(tmp_path, caplog):
    records = []
    logger = Logger(tmp_path, "run_x", records.append)
    with caplog.at_level(logging.DEBUG, "tagma_nb"):
        for level in ("info", "warn", "error", "debug"):
            getattr(logger, level)("[task:t.a]", level)
        logger.section("Title")
        logger.quiet("bulk", "t.b")
    logger.close()
    assert [(each.level, each.task_id) for each in records][3:] == [
        ("debug", "t.a"),
        ("section", None),
        ("quiet", "t.b"),
    ]
    assert [each.levelname for each in caplog.records] == ["INFO", "WARNING", "ERROR"]
    assert logger.path.read_text() == "".join(f"{each.text}\n" for each in records)


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        (tail_lines("a\n\nb\n \nc\n", 2), "b\nc"),
        (tail_lines("a", 0), ""),
        (clip("日本語", 7), "日本\n…[truncated 3 bytes]"),
        (truncate_for_name("x" * 41 + "\nmore"), "x" * 40 + "..."),
    ],
)
def test_utilities(got, expected):
    assert got == expected
