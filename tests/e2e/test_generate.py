"""Invented patients are repeatable, and import whole in every form."""
import csv
import io

OPTIONS = ("--patients", "30", "--records", "200", "--hospitals", "4", "--until", "2024-12-31")


def generate(suifang, *options):
    return suifang.run("generate", *OPTIONS, *options).stdout


def test_visits_are_counted_ordered_and_repeatable(suifang):
    text = generate(suifang)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows[0]) == 26
    assert len({(row["id_number"], row["time"]) for row in rows}) == len(rows) == 200
    assert len({(row["id_number"], row["name"], row["hospital"]) for row in rows}) == 30
    assert len({row["hospital"] for row in rows}) == 4
    times = [row["time"] for row in rows]
    assert times == sorted(times) and times[-1] <= "2024-12-31"
    assert text == generate(suifang) != generate(suifang, "--seed", "2")


def test_every_form_holds_the_same_records(suifang, tmp_path):
    forms = {"plain.csv": (), "chinese.csv": ("--chinese",), "lines.ndjson": ("--format", "ndjson")}
    counts = []
    for name, options in forms.items():
        (tmp_path / name).write_text(generate(suifang, "--other-items", *options), "utf-8")
        counts.append(suifang("import", tmp_path / name, "--json").json)
    total = counts[0]["created"]
    assert total > 200
    assert [(c["created"], c["duplicate"]) for c in counts] == [(total, 0), (0, total), (0, total)]


def test_impossible_counts_are_wrong_usage(suifang):
    suifang.run("generate", "--patients", "1", "--records", "5000", status=2)
