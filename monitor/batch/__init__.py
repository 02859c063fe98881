"""Process recordings: extract their measurements in parallel, train on them and scan them.

The data flows through these modules:

1. `planning` divides the files into chunks, and describes each as a `task`.
2. One of the `executors` runs `chunk_reader` on each chunk, which produces a `segment` for each file.
3. `checkpoints` stores finished chunks, so that an interrupted command can resume.
4. `merge` joins the segments into a `recording` for each continuous timeline. `extraction` drives steps 1 to 4.
5. `codebook_training`, `supervised_training`, `example_extraction` and `scan` consume the recordings.

For the output of another tracker, `track_files` and `track_recordings` replace steps 1 to 4.
"""
