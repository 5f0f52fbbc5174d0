"""The logger that writes metrics.csv."""

from lt_tts.training.folder import MetricsFile


def test_rows_are_merged_and_resume_drops_later_steps(tmp_path):
    path = tmp_path / "metrics.csv"
    first = MetricsFile(path, resumed_step=0)
    for step, row in [(1, {"b": 1.5}), (1, {"a": 2}), (2, {"b": 3}), (2, {"a": 4}), (3, {"c": 5})]:
        first.log_metrics(row, step)
    assert path.read_text() == "step,a,b,c\n1,2,1.5,\n2,4,3,\n3,,,5\n"
    path.write_text(path.read_text() + "1")  # A kill has cut off the row of step 10.
    second = MetricsFile(path, resumed_step=2)
    second.log_metrics({"c": 6}, 2)
    second.log_metrics({"b": 7}, 3)
    assert path.read_text() == "step,a,b,c\n1,2,1.5,\n2,4,3,6\n3,,7,\n"
