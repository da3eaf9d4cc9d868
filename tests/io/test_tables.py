import numpy as np
import pytest

from dyg2t_robot.errors import BadInput
from dyg2t_robot.io.tables import read_table


@pytest.fixture
def read_text(tmp_path):
    def read(text):
        (path := tmp_path / "table.csv").write_bytes(text.encode())
        return read_table(path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "time_s,x\n0.5,1\n1.5,-2\n",
        "\ufefftime_s;x\r\n0,5;1\r\n1,5;-2\r\n;\r\n",
        'Run of 5 May,\n\n"time_s","x"\n"0,5","1"\n"1,5","-2"',
        "# time_s x\n  0.5   1  # first\n# 9 9\n1.5\t−2\n",
        "time_s\tx\r0.5\t1\r1.5\t-2\r",
        "time_s, x\nm, m\n0.5, 1 # first, of 2\n1.5, -2\n",
    ],
)
def test_read_table_any_dialect_returns_same_table(read_text, text):
    table = read_text(text)
    assert table.columns == ("time_s", "x")
    assert table.values.tolist() == [[0.5, 1], [1.5, -2]]


@pytest.mark.parametrize(
    ("text", "columns"),
    [("time_s\n0\n0.5\n", ("time_s",)), ("time_s\n0\n0,5\n", ("time_s",)), ("0\n0.5\n", None)],
)
def test_read_table_single_column_returns_values(read_text, text, columns):
    table = read_text(text)
    assert table.columns == columns
    assert table.values.tolist() == [[0], [0.5]]


def test_read_table_text_columns_become_nan_or_boolean(read_text):
    table = read_text('name,x,y,closed\n"a,\nb",1,,False\n\n#2,3,4,TRUE\n')
    np.testing.assert_array_equal(table.values, [[np.nan, 1, np.nan, 0], [np.nan, 3, 4, 1]])
    assert table.line_numbers.tolist() == [2, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4o\n5,6\n", "line 3: '4o' in column 2"),
        ("a,b\n1o,2\n3,4\n5,6\n", "line 2: '1o' in column 1"),
        ("a,b\n1,2\n#DIV/0!,4\n5,6\n", "line 3: '#DIV/0!'"),
        ("a;b\n1,5;2,5\n1.234;4,5\n", "line 3: '1.234' .* decimal comma"),
        ("a,b\n1,2\n3,4\n5\n", "line 4: it has 1 cells"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: it has 3 cells"),
        ("name,a,b\np,1,2\nq,3,4\nTotal,4,6\n", "line 4: 'Total' marks a summary row"),
        ('a,b\n1,2\n3,4\n# note,"unclosed\n5,6\n', "line 4: a quotation mark"),
        ("only prose\n", "no rows of numbers"),
    ],
)
def test_read_table_invalid_row_names_line(read_text, text, message):
    with pytest.raises(BadInput, match=message):
        read_text(text)
