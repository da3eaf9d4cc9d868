"""Pictures to H.264, which browsers play."""

import io
from collections.abc import Iterable

import av

from dyg2t_robot.reports.drawing import Picture


def encode_mp4(pictures: Iterable[Picture], rate_hz: int) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as video:
        stream = video.add_stream("h264", rate_hz, options={"preset": "veryfast"})
        for picture in pictures:
            if not stream.codec_context.is_open:
                # H.264 wants even sizes.
                stream.codec_context.height, stream.codec_context.width = (
                    size // 2 * 2 for size in picture.shape[:2]
                )
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        video.mux(stream.encode())
    return file.getvalue()
