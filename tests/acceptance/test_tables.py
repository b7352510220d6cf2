"""CSV tables as data sets."""

import csv
import gzip
import io
import os
import random

import numpy as np
from batches import BatchTest
from numpy.testing import assert_allclose, assert_array_equal

FIELDS = {"x": {"except": ["kind"]}, "label": {"column": "kind"}}
PLAIN = "width,height,kind\n1.5,2,fir\n3,-4.25,ash\n5,1200.5,fir\n"
FEATURES = [[1.5, 2], [3, -4.25], [5, 1200.5]]
NAMES = ["fir", "a;b", 'say "ash"', "x, y", "two\nlines", "Größe", "tab\tbed", "a|b", "日本"]


def random_table(draw):
    """The bytes of a file, the keys of its data set, and its features and labels."""
    separator = draw.choice(",;\t|")
    mark = draw.choice(".,")
    width = draw.randint(1, 5)
    # Some tables span several of the reader's blocks.
    count = draw.choice([3, 10, 60, 3000])
    numbers = [
        [0.25]
        + [draw.randint(-(10**6), 10**6) / draw.choice([1, 8, 100]) for _ in range(width - 1)]
        for _ in range(count)
    ]
    kinds = draw.choice([draw.sample(NAMES, 3), [-1, 2, 10]])
    labels = [draw.choice(kinds) for _ in numbers]
    place = draw.randint(0, width)
    has_header = draw.random() < 0.7
    padding = draw.choice(["", " "])
    rows = [[padding + repr(each).replace(".", mark) + padding for each in row] for row in numbers]
    for row, label in zip(rows, labels, strict=True):
        row.insert(place, label)
    keys = {} if has_header else {"header": False}
    name = "the kind" if has_header else place + 1
    if has_header:
        header = [f"{draw.choice(NAMES)} {column}" for column in range(width)]
        header.insert(place, name)
        rows.insert(0, header)
        if draw.random() < 0.3:
            rows = [[index or "", *row] for index, row in enumerate(rows)]
        if draw.random() < 0.3:
            rows = [["Trees of 2024"], [], *rows]
    ending = draw.choice(["\n", "\r\n", "\r"])
    lines = [f"sep={separator}"] if draw.random() < 0.2 else []
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    # Without a header to go by, such a table may be regular with either separator.
    if not has_header and not lines and (mark == "," or isinstance(kinds[0], str)):
        keys["separator"] = separator
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=separator, quoting=quoting).writerow(row)
        lines.append(line.getvalue().removesuffix("\r\n"))
    text = ending.join(lines) + ending * draw.randint(0, 3)
    content = text.encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    keys["fields"] = {"x": {"except": [name]}, "label": {"column": name}}
    classes = sorted(set(labels))
    content = gzip.compress(content) if draw.random() < 0.3 else content
    return content, keys, np.float32(numbers), [classes.index(label) for label in labels]


class Tables(BatchTest):
    def table(self, content, name="table.csv", **keys):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return {
            "file": name,
            "batch": 10000,
            **({} if "like" in keys else {"fields": FIELDS}),
            **keys,
        }

    def read(self, content, **keys):
        rows = self.table(content, **keys)
        found = self.last_batches({"rows": rows}, {"rows": list(rows["fields"])})
        return [found[f"rows/{field}"] for field in rows["fields"]]

    def assert_table_refused(self, content, cause, code="invalid_argument", **keys):
        rows = self.table(content, **keys)
        self.assert_refused([self.program({"rows": rows}, {"rows": ["x"]})], code, cause)

    def test_random_tables_in_random_dialects_are_read_exactly(self):
        draw = random.Random(1)
        datasets, expected = {}, {}
        for name in (f"t{index}" for index in range(120)):
            content, keys, expected[f"{name}/x"], expected[f"{name}/label"] = random_table(draw)
            datasets[name] = self.table(content, f"{name}.csv", **keys)
        found = self.last_batches(datasets, dict.fromkeys(datasets, ("x", "label")))
        for name, values in expected.items():
            assert_array_equal(found[name], values, name)

    def test_a_table_is_read_as_people_save_it(self):
        german = "width;height;kind\n1,5;2;fir\n3;-4,25;ash\n5;1.200,5;fir"
        for content, keys in [
            (german, {}),
            (german.replace("1.200", "1\u202f200").replace("-", "\u2212"), {}),
            (PLAIN.replace("1200.5", '"1,200.5"').replace("1.5", "+15e-1"), {}),
            (PLAIN.replace("\n", ",,\n") + ",,,,\n", {}),
            (PLAIN.replace(",", " ,\u00a0").replace("kind", "Kind"), {}),
            (PLAIN.replace(",", ",,"), {}),
            ("# exported today, by us, for you\nTrees,,\n" + PLAIN, {}),
            ("# " + PLAIN.replace(",", " "), {"separator": " "}),
            (PLAIN.replace("fir", 'fir 5" wide'), {}),
            (PLAIN.replace("width", "Größe").encode("cp1252"), {"encoding": "windows-1252"}),
        ]:
            with self.subTest(content):
                x, label = self.read(content, **keys)
                self.assertEqual((x.dtype, label.dtype), (np.float32, np.int64))
                assert_array_equal(x, FEATURES)
                assert_array_equal(label, [1, 0, 1])

    def test_decimal_commas_without_a_header_do_not_separate(self):
        (x,) = self.read("1,5;2,5\n3,5;4,5\n", header=False, fields={"x": {"except": []}})
        assert_array_equal(x, [[1.5, 2.5], [3.5, 4.5]])

    def test_a_mark_that_may_group_thousands_is_never_guessed(self):
        for content, decimals, thousands in [
            ("a;kind\n1,250;fir\n7;ash\n", ",", "."),
            ("a;kind\n1.250;fir\n7;ash\n", ".", ","),
            ('a,kind\n"1,250",fir\n7,ash\n', ",", "."),
        ]:
            with self.subTest(content):
                self.assert_table_refused(content, "line 2 has")
                self.assertEqual(self.read(content, decimal=decimals)[0][0, 0], 1.25)
                self.assertEqual(self.read(content, decimal=thousands)[0][0, 0], 1250)
        self.assertEqual(self.read("a;kind\n1,250;fir\n0,5;ash\n")[0][0, 0], 1.25)
        self.assertEqual(self.read("a,kind\n1.250,fir\n7,ash\n")[0][0, 0], 1.25)
        self.assert_table_refused("a;kind\n1.250;fir\n0,5;ash\n", "group the thousands")

    def test_what_could_be_misread_is_refused_with_its_place(self):
        whole = gzip.compress(PLAIN.encode())
        numbered = {"x": {"except": [3]}, "label": {"column": 3}}
        amounts = "a,kind\n" + "".join(f"1,{each}\n" for each in range(50))
        for content, cause, keys in [
            ("", "it is empty", {}),
            ("a,kind\n", "no rows", {}),
            (PLAIN.replace("-4.25", "4%"), 'line 3, column "height": "4%" is not a number', {}),
            (PLAIN.replace("-4.25", "inf"), "not a number", {}),
            (PLAIN.replace("-4.25", "1e39"), "too large", {}),
            (PLAIN.replace("-4.25", '"1,23,4"'), "not a number", {}),
            (PLAIN.replace("-4.25", ""), 'line 3, column "height": the value is missing', {}),
            (PLAIN.replace("ash", "NA"), "the label is missing", {"missing": "mean"}),
            (PLAIN.replace("-4.25", "4,25"), "line 3 has 4 values, but the header has 3", {}),
            (PLAIN.replace("-4.25,", ""), "line 3 has 2 values", {}),
            (PLAIN.replace("fir", '"fir'), "line 2 has a quote that is not closed", {}),
            (PLAIN + '1,2,"ash', "line 5 has a quote that is not closed", {}),
            (PLAIN.replace("ash", '"a\r\nb"') + "x,1,fir", 'line 6, column "width"', {}),
            (PLAIN.replace("height", "width"), '2 columns called "width"', {}),
            (PLAIN.replace("ash", "é").encode("cp1252"), "line 3 is not UTF-8", {}),
            (PLAIN.encode("utf-16-le"), "UTF-16LE", {}),
            (whole[:-3], "cut off", {}),
            (PLAIN.split("\n", 1)[1], "header: false", {"fields": numbered}),
            ("1,a;b,2\n3,c;d,4\n", '"separator"', {"fields": numbered, "header": False}),
            (PLAIN.replace("ash", "2.5"), "a class is text or a whole number", {}),
            (PLAIN.replace("ash", "Fir."), 'both "Fir." and "fir"', {}),
            (PLAIN.replace("ash", "\uff46\uff49\uff52"), "spell them alike", {}),
            ("id,a\nx,1\ny,2\nTotal,3", "line 4 seems", {"fields": {"x": {"columns": "a"}}}),
            (amounts, "columns: [kind]", {}),
            (PLAIN, 'add that to "except"', {"fields": {**FIELDS, "x": {"except": []}}}),
            (PLAIN, "decimal mark", {"decimal": ","}),
            (PLAIN, "error, drop, mean or a number", {"missing": "median"}),
        ]:
            with self.subTest(content, keys=keys):
                self.assert_table_refused(content, cause, **keys)
        # A row of data that holds the name is not taken for a header under some titles.
        for name, cause in [("kinds", 'did you mean "kind"'), ("ash", "header in line 1")]:
            self.assert_table_refused(PLAIN, cause, "not_found", fields={"x": {"column": name}})

    def test_an_accent_may_be_stored_with_its_letter_or_after_it(self):
        content = "espe\u0300ce\nch\u00eane\nche\u0302ne\npin\n"
        (label,) = self.read(content, fields={"x": {"column": "Esp\u00e8ce"}})
        assert_array_equal(label, [0, 0, 1])

    def test_classes_are_sorted_or_as_listed(self):
        content = "a,kind\n1,10\n2,9.0\n3,2\n4,9\n"
        for classes, expected in [
            ({}, [2, 1, 0, 1]),
            ({"classes": [10, 2, 9, 7]}, [0, 2, 1, 2]),
            ({"classes": 11}, [10, 9, 2, 9]),
        ]:
            (label,) = self.read(content, fields={"x": {"column": "kind", **classes}})
            assert_array_equal(label, expected)
        fields = {"x": {"column": "kind", "classes": 10}}
        self.assert_table_refused(content, '"10" is not one of the 10 classes', fields=fields)
        fields = {"x": {"column": "kind", "classes": ["NA", "ZA"]}}
        assert_array_equal(self.read("kind\nZA\nNA\n", fields=fields)[0], [1, 0])

    def test_missing_values_are_dropped_or_filled_and_categories_are_one_hot(self):
        content = "a,colour,b,kind\n1,red,True,x\nNA,blue,false,z\n5,,1,y\n6,red,0,y\n"
        fields = {"x": {"except": "kind", "one_hot": "colour"}, "label": {"column": "kind"}}
        x, label = self.read(content, fields=fields, missing="drop")
        assert_array_equal(x, [[1, 0, 1, 1], [6, 0, 1, 0]])
        self.assertLess(label[0], label[1])
        for missing, filled in [("mean", 4), (-1, -1)]:
            x, _ = self.read(content, fields=fields, missing=missing)
            assert_array_equal(x, [[1, 0, 1, 1], [filled, 1, 0, 0], [5, 0, 0, 1], [6, 0, 1, 0]])
        one_hot = {"colour": ["red", "green", "blue"]}
        fields["x"] = {"columns": ["b", "a", "colour"], "missing": 9, "one_hot": one_hot}
        assert_array_equal(self.read(content, fields=fields)[0][1], [0, 9, 0, 0, 1])

    def test_statistics_are_those_of_the_training_rows_in_every_data_set(self):
        # f32 could not tell these times apart.
        values = np.c_[1.7e9 + np.arange(50) ** 2 % 37, np.full(50, 0.1)]
        kinds = ["fir", "ash", "oak"]
        lines = [
            f"{row},{time},{tenth},{kinds[row % 3]}" for row, (time, tenth) in enumerate(values)
        ]
        fields = {
            "x": {"except": ["id", "kind"], "standardize": True},
            "id": {"columns": ["id"]},
            "label": {"column": "kind"},
        }
        datasets = {
            "train": self.table("\n".join(["id,time,tenth,kind", *lines]), fields=fields),
            "test": self.table("kind;tenth;time\noak;0,1;1700000005\n", "test.csv", like="train"),
            "new": self.table("time,note,tenth\n1700000005,hello,2.1\n", "new.csv", like="test"),
        }
        datasets["train"]["validation"] = 0.2
        reads = {"train": ["x", "id"], "valid": ["x", "id"], "test": ["x", "label"], "new": ["x"]}
        for layout in [], ["--processes", "2"]:
            found = self.last_batches(datasets, reads, *layout)
            trained = values[found["train/id"].astype(int).ravel()]
            mean, spread = [trained[:, 0].mean(), 0.1], [trained[:, 0].std(), 1]
            for name, rows in [
                ("train", trained),
                ("valid", values[found["valid/id"].astype(int).ravel()]),
                ("test", np.array([[1700000005, 0.1]])),
                ("new", np.array([[1700000005, 2.1]])),
            ]:
                assert_allclose(found[f"{name}/x"], (rows - mean) / spread, atol=1e-6)
            assert_array_equal(found["test/label"], [2])
        labels_of_new = self.program(datasets, {"new": ["label"]})
        self.assert_refused([labels_of_new], "not_found", 'has no column "kind"')
        self.write("new.csv", "time,tenth,kind\n1,2,elm\n")
        self.assert_refused([labels_of_new], "invalid_argument", '"elm" is not one of the 3')

    def test_rows_to_predict_are_not_dropped_unasked(self):
        datasets = {
            "train": self.table(PLAIN, missing="drop"),
            "new": self.table("width,height\n1,\n2,3\n", "new.csv", like="train"),
        }
        self.assert_refused([self.program(datasets, {"new": ["x"]})], "invalid_argument", "line 2")
        datasets["new"]["missing"] = "mean"
        found = self.last_batches(datasets, {"new": ["x"]})
        assert_allclose(found["new/x"], [[1, np.mean(FEATURES, 0)[1]], [2, 3]])

    def test_a_table_may_label_the_rows_of_a_tensor_file(self):
        self.save("x.npy", np.float32(FEATURES))
        x, label = self.read(PLAIN, fields={**FIELDS, "x": {"file": "x.npy"}})
        assert_array_equal(x, FEATURES)
        assert_array_equal(label, [1, 0, 1])

    def test_a_table_that_cannot_fit_is_refused_from_its_first_rows(self):
        rows = self.table("a,kind\n" + "1,fir\n" * 100000)
        os.truncate(self.folder / "table.csv", 1 << 43)
        job = self.program({"rows": rows}, {"rows": ["x"]})
        self.assert_refused([job], "resource_exhausted", "convert it to .npy")
