"""Labels from tables, as people keep them. The files' content does not matter here."""

import io
import zipfile

import pytest

from whosthat.config.data import LabelSettings
from whosthat.data.labels import labelled_folder
from whosthat.errors import WhosthatError

FILES = ["images/007.jpg", "images/b.jpg", "images/crème.jpg", "images/d.jpg"]
EXPECTED = dict(zip(FILES, ["cat", "cat", "bébé", "bébé"], strict=True))
CLEAN = "file_name,label\n" + "".join(f"{name},{label}\n" for name, label in EXPECTED.items())
BARE = CLEAN.replace("images/", "")


def read(folder, files, tables=None, **settings):
    for name, content in (dict.fromkeys(files, b"x") | (tables or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return labelled_folder(folder, LabelSettings(**settings))[1]


def labels_of(found):
    return {name: place.label for name, place in found.places.items() if place.label}


def workbook(text):
    def row(line):
        cells = (f'<c t="inlineStr"><is><t>{cell}</t></is></c>' for cell in line.split(","))
        return f"<row>{''.join(cells)}</row>"

    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    link = '<Relationships><Relationship Id="a" Type="{}/{}" Target="{}"/></Relationships>'
    parts = {
        "_rels/.rels": link.format(office, "officeDocument", "xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns:r="{office}"><sheets>'
        '<sheet name="A" sheetId="1" r:id="a"/></sheets></workbook>',
        "xl/_rels/workbook.xml.rels": link.format(office, "worksheet", "worksheets/a.xml"),
        "xl/worksheets/a.xml": f"<worksheet><sheetData>{''.join(map(row, text.split()))}"
        "</sheetData></worksheet>",
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


SPELLINGS = {
    "metadata.csv": CLEAN,
    "images/beside.csv": BARE,
    "bare.CSV": BARE,
    "stems.csv": BARE.replace(".jpg", "").replace("007", "7"),
    "excel.csv": CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "marked.csv": CLEAN.encode("utf-8-sig"),
    "unicode.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "titled.csv": "sep=,\nMy photos, by class\n,\n" + CLEAN.replace("\n", "\n\n") + ",\n",
    "typed.csv": CLEAN.replace("label", " Class ").replace("b.jpg,cat", "B.JPG , cat"),
    "cased.csv": CLEAN + "images/b.jpg,Cat\xa0\n",
    "windows.csv": CLEAN.replace("images/", "C:\\Users\\me\\images\\"),
    "headless.txt": CLEAN.partition("\n")[2].replace(",", " "),
    "named.csv": CLEAN.replace("file_name,label", "Photo,Animal"),
    "wide.csv": "".join(f"{n},x{n},{line},é\n" for n, line in enumerate(CLEAN.split())).replace(
        "0,x0", ",note"
    ),
    "labels.xlsx": workbook(CLEAN),
    "metadata.jsonl": "".join(
        f'{{"file_name":"{n}","label":"{v}"}}\n' for n, v in EXPECTED.items()
    ),
    "_classes.csv": "filename, bébé, cat, Unlabeled\n"
    + "".join(f"{n}, {int(v != 'cat')}, {int(v == 'cat')}, 0\n" for n, v in EXPECTED.items()),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_table_means_the_same_however_it_is_saved(tmp_path, name):
    found = read(tmp_path, FILES, {name: SPELLINGS[name]})
    assert (labels_of(found), found.unlabelled, list(found.places)) == (EXPECTED, {}, FILES)


def test_every_file_and_row_without_one_label_is_listed_with_the_reason(tmp_path):
    rows = "path,label\ngone.jpg,cat\na.jpg,cat\nb.jpg,dog\nc.jpg,cat|dog\nd.jpg,\ne.jpg,cat\n"
    rows += "e.jpg,dog\nsame.jpg,cat\n"
    files = [f"{name}.jpg" for name in [*"abcdef", "x/same", "y/same"]]
    found = read(tmp_path, files, {"l.csv": rows})
    assert labels_of(found) == {"a.jpg": "cat", "b.jpg": "dog"}
    assert found.unlabelled == {
        "l.csv: gone.jpg": "there is no such file",
        "l.csv: same.jpg": "it may mean x/same.jpg or y/same.jpg",
        **dict.fromkeys(["c.jpg", "e.jpg"], "it has several labels: cat, dog"),
        "d.jpg": "its row has no label",
        **dict.fromkeys(files[5:], "it has no row in l.csv"),
    }


def test_a_table_labels_validation_beside_class_folders_and_the_test_has_none(tmp_path):
    files = [
        "train/a/images/1.jpg",
        "train/b/images/2.jpg",
        "val/images/3.jpg",
        "test/images/4.jpg",
    ]
    tables = {"val/val_annotations.txt": "3.jpg\tb\t0\t9\n", "train/a/boxes.txt": "1.jpg\t0\t9\n"}
    found = read(tmp_path, files, tables | {"sample_submission.csv": "id,label\n4,a\n"})
    assert [found.places[name].label for name in files] == ["a", "b", "b", None]
    assert found.unlabelled["test/images/4.jpg"] == "the test set has no labels"


@pytest.mark.parametrize(
    "rows", ["path,label\ncat/1.jpg,0\ndog/2.jpg,1", "path,label\ncat/1.jpg,dog\ndog/2.jpg,dog"]
)
def test_class_folders_count_unless_the_table_is_named(tmp_path, rows):
    files, table = ["cat/1.jpg", "dog/2.jpg"], tmp_path / "outside.csv"
    found = read(tmp_path / "in", files, {"old.csv": rows})
    assert list(labels_of(found).values()) == ["cat", "dog"]
    table.write_text(rows)
    found = read(tmp_path / "in", files, labels=str(table))
    assert [found.places[name].label for name in files] == [r[10:] for r in rows.split()[1:]]


def test_folders_that_are_batches_give_way_and_a_models_answers_label_nothing(tmp_path):
    files = ["part_1/a.jpg", "part_1/b.jpg", "part_2/c.jpg"]
    tables = {"m.csv": "image_id,dx,age\na,nv,3\nb,mel,4\nc,nv,5"}
    tables["answers.csv"] = "path,label,probability\na.jpg,mel,0.9"
    assert list(labels_of(read(tmp_path, files, tables)).values()) == ["nv", "mel", "nv"]


def test_a_table_gives_splits_by_a_column_or_by_its_name(tmp_path):
    files = ["a.jpg", "b.jpg"]
    by_name = {"train.csv": "path,label\na.jpg,x", "test_labels.csv": "path,label\nb.jpg,y"}
    by_column = {"all.csv": "path,Split,kind\na.jpg,Train,x\nb.jpg,test,y"}
    for number, tables in enumerate([by_name, by_column]):
        places = read(tmp_path / str(number), files, tables).places.values()
        assert [(place.label, place.split) for place in places] == [("x", "train"), ("y", "test")]


def test_an_ambiguous_table_names_its_columns_and_the_option(tmp_path):
    files, table = ["a.jpg", "b.jpg"], {"t.csv": "path,colour,shape\na.jpg,red,box\nb.jpg,red,orb"}
    assert (
        "--label-column, choose of: colour, shape"
        in read(tmp_path, files, table).unlabelled["a.jpg"]
    )
    assert read(tmp_path, files, label_column="Shape").classes == {"box", "orb"}
    with pytest.raises(WhosthatError, match="no column `size`"):
        read(tmp_path, files, labels=str(tmp_path / "t.csv"), label_column="size")


def test_subjects_come_from_a_column_or_a_pattern(tmp_path):
    files, rows = ["cat/p1_a.jpg", "dog/p2_b.jpg"], "path,Patient ID,ward\np1_a,A,1\np2_b,a,2"
    choices = {
        "": ["a", "a"],
        "group_column=ward": ["1", "2"],
        r"group_pattern=(p\d)_": ["p1", "p2"],
    }
    for choice, expected in choices.items():
        found = read(tmp_path, files, {"t.csv": rows}, **dict([choice.split("=")] * bool(choice)))
        assert [place.subject for place in found.places.values()] == expected
        assert found.classes == {"cat", "dog"}
    with pytest.raises(WhosthatError, match="gives no file a group"):
        read(tmp_path, files, group_column="clip")


def test_a_hidden_class_is_named_and_a_folder_of_notes_is_no_class(tmp_path):
    found = read(tmp_path, ["a/1.jpg", "b/2.jpg", ".net/3.jpg", "docs/notes.pdf", ".git/HEAD"])
    assert found.classes == {"a", "b"}
    assert [name for name, why in found.unlabelled.items() if "dot" in why] == [".net"]


def test_prose_and_tables_of_other_facts_change_nothing(tmp_path):
    tables = {"README.txt": "Our pictures\nsee 1.jpg for one\nand many more here\nby us all"}
    tables["exif.csv"] = "file,iso,lens\n1.jpg,100,a\n2.jpg,200,b"
    found = read(tmp_path, ["cat/1.jpg", "cat/2.jpg"], tables)
    assert (found.classes, found.notes, list(found.unlabelled)) == ({"cat"}, [], ["README.txt"])
