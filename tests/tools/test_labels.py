import pytest
from hypothesis import given
from hypothesis import strategies as st

import tflite_c as tfl
from tflite_c.tools import labels, read_labels
from tflite_c.tools.labels import parse_labels


def names(text, classes, offset=None):
    return parse_labels(text.encode(), "labels").by_class(classes, offset)


@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog, big\német",
        "\ufeffcat\r\ndog, big\r\német\r\n",
        "cat\rdog, big\német\r",
        "\n cat \n\ndog, big\n \német\n\n\n",
        'cat\n"dog, big"\német\n',
        "0 cat\n1 dog, big\n2  émet\n",
        "0:cat\n1: dog, big\n2\témet\n",
        'id,name\n"0","cat",\n,,\n1,"dog, big",\n2.0,émet,\n',
        "1 cat\n2 dog, big\n3 émet",
        "class,species\n0,cat\n1,dog, big\n2,émet",
        '3,émet\n1,cat\n2,"dog, big"',
        'index,mid,display_name\n0,/m/01,cat\n1,/m/02,"dog, big"\n2,/m/03,émet',
        'Pets\n\nLabel;Colour;ID\r\német;red;3\r\ncat;;1\r\n;;\r\n"dog,\nbig";blue;2,0',
        "name\tweight\ncat\t4\ndog, big\t40\német\t0",
        '[\n "cat", "dog, big",\n "\\u00e9met"\n]',
        '{"1": "dog, big", "0": "cat", "2": "émet"}',
        "???\ncat\ndog, big\német",
        "__background__\ncat\ndog, big\német",
        "Label\ncat\ndog, big\német",
    ],
)
def test_ways_to_save_the_same_labels(text, tmp_path):
    path = tmp_path / "étiquettes.txt"
    path.write_bytes(text.encode())
    assert read_labels(path).by_class(3) == {0: "cat", 1: "dog, big", 2: "émet"}


def test_an_empty_row_may_hold_a_place():
    assert names("cat\n\ndog", 3) == {0: "cat", 2: "dog"}


def test_numbers_with_gaps():
    assert names("0 person\n12 stop sign", 90) == {0: "person", 12: "stop sign"}
    with pytest.raises(tfl.ArgumentError, match="up to 12"):
        names("0 person\n12 stop sign", 12)


@pytest.mark.parametrize(
    "rows",
    [
        ["0", "1", "2"],
        ["[PAD]", '"', "{"],
        ["1 star", "2 stars", "3 stars"],
        ["1 euro", "2 euro", "5 euro"],
        [",", ";", "0"],
    ],
)
def test_names_that_look_like_syntax(rows):
    assert names("\n".join(rows), 3) == dict(enumerate(rows))


def test_imagenet_labels_without_the_background():
    assert names("tench\n" + "other\n" * 999, 1001)[1] == "tench"


@pytest.mark.parametrize("classes", [2, 4, 100])
def test_labels_that_do_not_fit_need_an_offset(classes):
    with pytest.raises(tfl.ArgumentError, match=f"3 labels.*{classes} classes.*--label-offset"):
        names("a\nb\nc", classes)
    assert names("a\nb\nc", classes, 1)[1] == "a"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "no labels"),
        ("é".encode("utf-16"), "UTF-8"),
        (b"\xe9", "UTF-8"),
        (b"a" * 101, "over"),
        (b'["cat", "dog",]', "line 1"),
        (b'{"cat": 0}', "write them as"),
        (b"0,/m/01,cat\n1,/m/02,dog", "several columns"),
    ],
)
def test_refusals(data, cause, monkeypatch):
    monkeypatch.setattr(labels, "MOST_BYTES", 100)
    with pytest.raises(tfl.ArgumentError, match=cause):
        parse_labels(data, "labels")


@given(
    st.lists(st.text("abcé漢-", min_size=1), min_size=1), st.sampled_from(["\n", "\r\n", "\n\n"])
)
def test_any_plain_list(rows, end):
    assert names(end.join(rows) + end, len(rows)) == dict(enumerate(rows))


def test_numbers_from_1_go_by_the_number_of_classes():
    assert names("1 cat\n2 dog", 2) == {0: "cat", 1: "dog"}
    assert names("1 cat\n2 dog", 3) == {1: "cat", 2: "dog"}  # after a background class
    assert names("1 person\n13 stop sign\n90 toothbrush", 90)[12] == "stop sign"
    with pytest.raises(tfl.ArgumentError, match="--label-offset"):
        names("1 person\n13 stop sign", 90)
