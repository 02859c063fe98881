"""Create test videos with FFmpeg, and open or decode them."""

import subprocess

from monitor.common.errors import UserError
from monitor.synthetic.renderer import render_video
from monitor.synthetic.scenario import generate_scenario
from monitor.video.decoder import Decoder
from monitor.video.files import open_video
from monitor.video.streams import open_source

FAST_H264_OPTIONS = ("-c:v", "libx264", "-preset", "ultrafast", "-threads", "1")


def run_ffmpeg(source, target, *options):
    """Convert the file `source` to the file `target` with the output `options`, and return `target`."""
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-i", source, *map(str, options), target], check=True)
    return target


def apply_video_filter(source, target, filter_graph, *options):
    """Encode `source` as H.264 through `filter_graph`, and return `target`."""
    return run_ffmpeg(source, target, "-vf", filter_graph, *FAST_H264_OPTIONS, *options)


def concatenate_files(target, *parts):
    """Write the bytes of the files `parts` to `target`, and return `target`."""
    target.write_bytes(b"".join(part.read_bytes() for part in parts))
    return target


def get_walkers_video(cached_file):
    """Return 12 s of the synthetic square, with regular behaviour only."""
    return cached_file("walkers.mp4", lambda path: render_video(path, generate_scenario(5, 12), 12))


def decode_video(path):
    """Decode all of `path`, and return the decoder and the frames."""
    with open_video(path) as container:
        decoder = Decoder(container)
        return decoder, list(decoder.decode_all_frames())


def get_open_error(source):
    """Return the message of the `UserError` from opening the `StreamSource`, or None if it opens."""
    try:
        with open_source(source):
            return None
    except UserError as error:
        return str(error)
