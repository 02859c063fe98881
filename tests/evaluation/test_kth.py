"""The labels of the KTH dataset."""

from monitor.evaluation.kth import read_kth_annotations


def test_read_kth_annotations_parses_distributed_format(tmp_path):
    sequences_path = tmp_path / "00sequences.txt"
    sequences_path.write_text(
        "Training: person11, 12\n\nperson01_boxing_d1\t\tframes\t1-50, 76-100\nperson02_boxing_d1\tframes\t1-9\n"
    )
    annotations = read_kth_annotations(sequences_path, [tmp_path / "person01_boxing_d1_uncomp.avi"])
    assert [(entry.label, entry.subject, entry.start_s, entry.end_s) for entry in annotations] == [
        ("boxing", "person01", 0, 2),
        ("boxing", "person01", 3, 4),
    ]
