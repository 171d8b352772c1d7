import pytest

from partwise.data.errors import InputError
from partwise.formats import read_labels


@pytest.fixture
def found(put, tmp_path):
    """Where the named images are found among ``files``, relative to the temporary folder."""

    def find(names, files, labels="project/labels.csv", images=None):
        for file in files:
            put(file, "")
        path = put(labels, "image,n_x,n_y\n" + "".join(f"{name},1,2\n" for name in names))
        sources = [image.source for image in read_labels(path, images=images and tmp_path / images)]
        return [source.path and source.path.relative_to(tmp_path).as_posix() for source in sources]

    return find


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("a.png", "project/a.png"),
        ("a.png", "project/images/a.png"),
        (r"Day1\A.PNG", "project/day1/a.png"),
        ("a.tif", "project/a.jpg"),
        ("a.v2", "project/a.v2.jpg"),
        (r"C:\Users\me\wings\a.jpg", "project/a.jpg"),
        (r"C:\Users\me\wings\a.jpg", "project/photos/2020/a.jpg"),
        ("/home/nobody/study/day1/a.png", "project/day1/a.jpg"),
        ("../pictures/a.png", "pictures/a.png"),
        ("project/day1/a.png", "project/day1/a.png"),
        ("caf\u00e9.png", "project/cafe\u0301.png"),
    ],
)
def test_a_moved_image_is_found(found, name, file):
    assert found([name], [file]) == [file]


def test_images_beside_an_annotations_folder(found):
    assert found(["a.png"], ["set/train/a.png"], "set/annotations/l.csv") == ["set/train/a.png"]


def test_the_given_folder_comes_first(found):
    assert found(["a.png"], ["project/a.png", "new/x/a.png"], images="new") == ["new/x/a.png"]


def test_folders_tell_same_named_frames_apart(found):
    names, files = [r"D:\v1\a.png", r"D:\v2\a.png"], ["new/v1/a.png", "new/v2/a.png"]
    assert found(names, files, images="new") == files


@pytest.mark.parametrize(
    "files", [["project/x/a.png", "project/y/a.png"], ["project/a.jpg", "project/a.tif"]]
)
def test_two_matches_are_an_error(found, files):
    with pytest.raises(InputError, match=r"names a\.png, which could be .* or "):
        found(["a.png"], files)


@pytest.mark.parametrize("images", [None, "project"])
@pytest.mark.parametrize(
    ("names", "files", "expected"),
    [
        (["v1/a.png", "v2/a.png"], ["v2/a.png"], [None, "v2/a.png"]),
        (["v1/a.png", "v2/b.png"], ["v2/a.png", "v2/b.png"], [None, "v2/b.png"]),
        (["data/v1/a.png"], ["data/v2/a.png"], [None]),
        (["train/a.png", "train/b.png"], ["test/a.png", "train/b.png"], [None, "train/b.png"]),
        (["v1/a.png", "v2/a.png"], ["a.png"], [None, None]),
        (["a.jpg", "a.png"], ["a.png"], [None, "a.png"]),
        (["a.png"], ["a.mp4", "a.txt"], [None]),
    ],
)
def test_a_missing_image_never_takes_another(found, names, files, expected, images):
    paths = found(names, [f"project/{file}" for file in files], images=images)
    assert paths == [file and f"project/{file}" for file in expected]


def test_a_mask_is_not_taken_for_its_image(found):
    assert found(["a.jpg"], ["project/masks/a.png"]) == [None]
