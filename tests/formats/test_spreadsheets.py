import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from partwise.formats import read_labels
from partwise.formats.common.spreadsheets import parse_numbers, read_cell, text_cell
from partwise.support.errors import InputError

ROWS = "a.png,10.5,20.125,1130.5,40\nb.png,11,21,,\n"
TABLES = {
    "deeplabcut": "scorer,me,me,me,me\nbodyparts,nose,nose,tail,tail\ncoords,x,y,x,y\n" + ROWS,
    "wide": "image,nose_x,nose_y,tail_x,tail_y\n" + ROWS,
    "long": "file,point,x,y\na.png,nose,10.5,20.125\na.png,tail,1130.5,40\nb.png,nose,11,21\n",
}
SAVINGS = {
    "as it is": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".5", ",5").replace(".1", ",1"),
    "tabs": lambda text: text.replace(",", "\t"),
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: text.replace("\n", "\n,,,\n\n"),
    "title": lambda text: "Mouse study, 2024\n\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "spaces": lambda text: text.replace(",", " , "),
    "blank columns": lambda text: text.replace("\n", ",,\n"),
    "thousands": lambda text: text.replace("1130.5", '"1,130.5"'),
    "not available": lambda text: text.replace(",,", ",NA,#N/A"),
    "footer": lambda text: text + "Mean,,1,2\nchecked in May\n",
    "joined": lambda text: text + text[: text.index("a.png")],
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("table", TABLES)
def test_a_table_reads_the_same_however_it_was_saved(put, table, saving):
    labels = read_labels(put("labels.CSV", SAVINGS[saving](TABLES[table])))
    assert labels.skeleton.names == ("nose", "tail")
    assert [image.source.name for image in labels] == ["a.png", "b.png"]
    assert_array_equal(
        [instance.xy for image in labels for instance in image.instances],
        [[[10.5, 20.125], [1130.5, 40]], [[11, 21], [np.nan, np.nan]]],
    )


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ('"1,234"', "line 2: '1,234' could have"),
        ("#REF!", "line 2: '#REF!'"),
        ("1,5", "more cells"),
    ],
)
def test_an_unclear_number_is_named(put, cell, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(put("a.csv", f"image,n_x,n_y\na.png,{cell},7\n"))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "5"], [1.234, 5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
    ],
)
def test_other_cells_settle_the_decimal_mark(cells, values):
    assert parse_numbers(cells, str, comma_is_decimal=True).tolist() == values


def test_an_animal_called_max_is_not_a_summary(put):
    table = "id,n_x,n_y\nBella,1,2\nMax,3,4\n"
    assert len(read_labels(put("a.csv", table))) == 2
    assert len(read_labels(put("a.csv", "id,n_x,n_y\nBella,1,2\nMin,1,2\nMax,1,2\n"))) == 1


@pytest.mark.parametrize("table", TABLES)
def test_minus_one_marks_a_missing_point(put, table):
    labels = read_labels(put("a.csv", TABLES[table].replace("10.5,20.125", "-1,-1")))
    assert labels.images[0].instances[0].located.tolist() == [False, True]


WHOLE = "labeled-data,v1,a.png,1,2\nlabeled-data,v1,b.png,3,4\nlabeled-data,v2,a.png,5,6\n"
MERGED = "labeled-data,v1,a.png,1,2\n,,b.png,3,4\n,v2,a.png,5,6\n"
PATH_HEADERS = {
    "first": "scorer,,,me,me\nbodyparts,,,n,n\ncoords,,,x,y\n",
    "last": ",,scorer,me,\n,,bodyparts,n,\n,,coords,x,y\n,,,,\n",
    "unnamed": "bodyparts,Unnamed: 1_level_0,Unnamed: 2_level_0,n,n\n"
    "coords,Unnamed: 1_level_1,Unnamed: 2_level_1,x,y\n",
}


@pytest.mark.parametrize("margin", ["", ","], ids=["plain", "indented"])
@pytest.mark.parametrize("rows", [WHOLE, MERGED], ids=["whole", "merged"])
@pytest.mark.parametrize("header", PATH_HEADERS)
def test_three_path_columns_survive_a_spreadsheet(put, header, rows, margin):
    files = [put(f"labeled-data/{name}.png") for name in ("v1/a", "v1/b", "v2/a")]
    text = "".join(margin + line for line in (PATH_HEADERS[header] + rows).splitlines(True))
    labels = read_labels(put("all.csv", text))
    assert [image.source.path for image in labels] == files
    assert [image.instances[0].xy[0, 0] for image in labels] == [1, 3, 5]


@pytest.mark.parametrize(
    "retyped",
    [
        {"01": "1", "1": "1"},
        {"20210304120001": "2.02103E+13", "20210304120002": "2.02103E+13"},
        {"2021-03-04": "3/4/2021", "2021-04-03": "03.04.2021"},
    ],
)
def test_a_video_folder_that_a_spreadsheet_retyped_keeps_its_images(put, tmp_path, retyped):
    files = [put(f"labeled-data/{folder}/a.png") for folder in retyped]
    for x, (folder, cell) in enumerate(retyped.items()):
        text = f"{PATH_HEADERS['first']}labeled-data,{cell},a.png,{x},2\n"
        put(f"labeled-data/{folder}/CollectedData_me.csv", text)
    found = {image.source.path: image.instances[0].xy[0, 0] for image in read_labels(tmp_path)}
    assert found == {files[0]: 0, files[1]: 1}


@given(st.text("'=+-@a ", min_size=1).map(str.strip))
def test_escaping_a_name_is_reversible(name):
    assert read_cell(text_cell(name)) == name
    assert not text_cell(name).startswith(("=", "+", "-", "@"))


WHOLE_NUMBERS = {
    "wide.csv": "image;a_x;a_y\n1.png;873;287\n2.png;{};616\n",
    "long.csv": "image\tpoint\tx\ty\n1.png\ta\t873\t287\n2.png\ta\t{}\t616\n",
    "dlc.csv": "scorer;me;me\nbodyparts;a;a\ncoords;x;y\n1.png;873;287\n2.png;{};616\n",
    "imagej.csv": " ;Label;X;Y\n1;1.png;873;287\n2;2.png;{};616\n",
}


@pytest.mark.parametrize("cell", ["1.046", "1,046", "1.000"])
@pytest.mark.parametrize("name", WHOLE_NUMBERS)
def test_a_mark_among_whole_numbers_is_not_taken_for_a_fraction(put, name, cell):
    with pytest.raises(InputError, match=f"line .: '{cell}' could have a decimal mark or"):
        read_labels(put(name, WHOLE_NUMBERS[name].format(cell)))


@pytest.mark.parametrize(
    ("cell", "x"),
    [(f"1{mark}046", 1046) for mark in " '\u2019\u00a0\u2009"]
    + [("1.0460", 1.046), ("265.428", 265.428), ("1.046,0", 1046)],
)
@pytest.mark.parametrize("name", WHOLE_NUMBERS)
def test_a_mark_that_has_one_meaning_is_read(put, name, cell, x):
    labels = read_labels(put(name, WHOLE_NUMBERS[name].format(cell)))
    assert labels.images[1].instances[0].xy.tolist() == [[x, 616]]


@pytest.mark.parametrize("mark", ".,' ")
def test_frames_and_sizes_are_whole_numbers(put, mark):
    table = "video;frame;n_x;n_y;image_width;image_height\nv.mp4;7;1;2;1_920;1_080\n"
    labels = read_labels(
        put(
            "a.csv",
            (table + "v.mp4;1_000;1;2;;\n").replace("_0", mark + "0").replace("_9", mark + "9"),
        )
    )
    assert [image.source.frame for image in labels] == [7, 1000]
    assert labels.images[0].size == (1920, 1080)
    labels = read_labels(put("b.csv", f"bodyparts;n;n\ncoords;x;y\n999;1;2\n1{mark}000;3;4\n"))
    assert [image.source.frame for image in labels] == [999, 1000]


@pytest.mark.parametrize("frame", ["7.0", "007", "\uff17"])
def test_a_frame_typed_another_way_is_the_same_frame(put, frame):
    table = f"video,frame,point,x,y\nv.mp4,7,nose,1,2\nv.mp4,{frame},tail,3,4\n"
    (image,) = read_labels(put("a.csv", table))
    assert [one.xy.tolist() for one in image.instances] == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize("frame", ["", "7.5", "-1", "inf", "#REF!"])
def test_an_unusable_frame_is_named_by_its_line(put, frame):
    with pytest.raises(InputError, match="line 3"):
        read_labels(put("a.csv", f"video,frame,n_x,n_y\nv.mp4,7,1,2\nv.mp4,{frame},3,4\n"))
