import pytest

from partwise.formats import read_labels
from partwise.support.errors import InputError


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


@pytest.mark.parametrize("own", [[], ["mine/images/b.png"]], ids=["all missing", "one missing"])
def test_the_working_folder_lends_no_images(found, put, tmp_path, monkeypatch, own):
    monkeypatch.chdir(put("other/images/a.png").parents[1])
    assert found(["images/a.png", "images/b.png"], own, "mine/l.csv") == [None, *(own or [None])]


@pytest.mark.parametrize("labels", ["p/annotations/l.csv", "p/a/b/c/d/e/l.csv"])
def test_paths_may_start_at_a_root_above_the_labels(found, put, monkeypatch, labels):
    monkeypatch.chdir(put("p/annotations/train/notes.txt", "").parents[2])
    assert found(["train/a.png", "train/b.png"], ["p/train/a.png"], labels) == [
        "p/train/a.png",
        None,
    ]


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["images/a.png", "images/b.png"], ["images/a.png", "project/images/b.png"]),
        (["d/v1/a.png", "d/v2/b.png"], ["d/v1/a.png", "project/d/v2/b.png"]),
        (["a.png", "b.png"], ["project/old/a.png", "project/b.png"]),
        (["a.png", "b.png"], ["project/o/img/a.png", "project/img/b.png", "project/o/l.json"]),
        (["C:/p/a.png", "C:/p/b.png"], ["project/o/a.png", "project/b.png", "project/o/l.tps"]),
    ],
)
def test_a_project_above_or_below_lends_no_images(found, names, files):
    assert found(names, files) == [None, files[1]]


def test_a_project_lends_no_images_even_if_all_are_missing(found):
    files = ["project/other/images/a.png", "project/other/l.json", "images/a.png", "l.json"]
    assert found(["/gone/mine/images/a.png"], files) == [None]
    assert found(["images/a.png", "images/b.png", "images/c.png"], files) == [None] * 3


def test_a_folder_of_projects_lends_only_ours(found):
    files = ["all/other/images/a.png", "all/mine/images/b.png", "all/other/l.csv"]
    names = ["images/a.png", "images/b.png"]
    assert found(names, files, "all/mine/l.csv", images="all") == [None, files[1]]


def test_images_sorted_into_subfolders_are_found(found):
    files = ["project/x/a.png", "project/y/b.png"]
    assert found(["a.png", "b.png"], [*files, "project/x/x.tps", "project/y/y.tps"]) == files
