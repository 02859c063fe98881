"""Discovery and opening of video files."""

import os
import socket

import pytest

from monitor.common.errors import UserError
from monitor.common.files import MAX_DIRECTORY_DEPTH
from monitor.video.files import find_videos, open_video
from testing.marks import requires_ffmpeg
from testing.videos import get_walkers_video, run_ffmpeg


def get_rejection_message(path):
    """Assert that `open_video` rejects `path` with one line that names it, and return that line."""
    with pytest.raises(UserError) as error, open_video(path):
        pass
    message = str(error.value)
    assert str(path) in message
    assert "\n" not in message
    return message


@pytest.mark.parametrize(
    ("content", "expected_fragment"),
    [(None, "no such file"), (b"", "empty"), (b"some notes\n" * 500, "not a video"), (bytes(5000), "not a video")],
    ids=["missing", "empty", "text", "zeros"],
)
def test_open_video_rejects_non_video_in_one_line(tmp_path, content, expected_fragment):
    path = tmp_path / "x.mp4"
    if content is not None:
        path.write_bytes(content)
    assert expected_fragment in get_rejection_message(path)


@requires_ffmpeg
def test_images_and_audio_are_rejected_and_skipped_in_directory(cached_file, tmp_path):
    video = get_walkers_video(cached_file)
    image_paths = [run_ffmpeg(video, tmp_path / name, "-frames", 1) for name in ("a.jpg", "a.png", "a.gif")]
    extensionless_path = run_ffmpeg(image_paths[0], tmp_path / "b.jpg").rename(tmp_path / "photograph")
    cover_art_options = "-f lavfi -i sine=d=1 -map 0 -map 1 -c:v copy -disposition:v attached_pic"
    audio_path = run_ffmpeg(image_paths[0], tmp_path / "song.m4a", *cover_art_options.split())
    for path in (*image_paths, extensionless_path, audio_path):
        assert "not a video" in get_rejection_message(path)
    raw_stream_path = run_ffmpeg(video, tmp_path / "export.cam", "-c", "copy", "-f", "h264")
    (tmp_path / "labels.csv").write_text("video,label\n")
    assert find_videos([tmp_path]) == [raw_stream_path]


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile http://127.0.0.1:{port}/a.mp4\n",
        "ffconcat version 1.0\nfile real.mp4\n",
        "v=0\no=- 0 0 IN IP4 127.0.0.1\ns=x\nc=IN IP4 127.0.0.1\nt=0 0\nm=video {port} RTP/AVP 96\n",
    ],
    ids=["hls", "concat-url", "concat-file", "sdp"],
)
@pytest.mark.parametrize("filename", ["list.m3u8", "list.mp4"])
def test_open_video_rejects_playlist_without_fetching_entries(cached_file, tmp_path, playlist, filename):
    (tmp_path / "real.mp4").write_bytes(get_walkers_video(cached_file).read_bytes())
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / filename).write_text(playlist.format(port=server.getsockname()[1]))
        assert "not a video" in get_rejection_message(tmp_path / filename)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.skipif(os.name != "posix", reason="requires symbolic links and named pipes")
def test_find_videos_follows_links_in_natural_order_without_duplicates(tmp_path):
    directory = tmp_path / "directory"
    linked_directory = tmp_path / "outside"
    first_video = directory / "s2.mp4"
    second_video = directory / "s10.MP4"
    for path in (first_video, second_video, directory / ".hidden.mp4", linked_directory / "http:%d.mkv"):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"x")
    link_targets = {"link": linked_directory, "loop": directory, "self": directory / "self", "twin.mp4": first_video}
    for link_name, target in link_targets.items():
        (directory / link_name).symlink_to(target)
    os.mkfifo(directory / "pipe")
    assert find_videos([directory, first_video]) == [first_video, second_video, directory / "link" / "http:%d.mkv"]


def test_find_videos_rejects_directory_without_videos(tmp_path):
    with pytest.raises(UserError, match="no videos"):
        find_videos([tmp_path])


def test_find_videos_rejects_tree_beyond_depth_limit(tmp_path):
    deepest_directory = tmp_path.joinpath(*["d"] * MAX_DIRECTORY_DEPTH)
    deepest_directory.mkdir(parents=True)
    (deepest_directory / "a.mp4").touch()
    assert find_videos([tmp_path]) == [deepest_directory / "a.mp4"]
    (deepest_directory / "d").mkdir()
    with pytest.raises(UserError, match=f"^{tmp_path}: .*limit of 100 directory levels"):
        find_videos([tmp_path])
