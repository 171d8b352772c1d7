from contextlib import suppress

from partwise.media.folders import find_media


def test_media_is_listed_in_natural_order_without_hidden_files(tmp_path):
    shown = ["a2.PNG", "A10.png", "clip.MP4", "day2/x.jpg", "day10/x.jpg"]
    for name in [*shown, "._a2.PNG", ".cache/y.png", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    with suppress(OSError):  # Links need a privilege on Windows.
        (tmp_path / "day2" / "loop").symlink_to(tmp_path)
    assert find_media(tmp_path) == [tmp_path / name for name in shown]
