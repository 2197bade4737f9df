import numpy as np
import pytest

HEAD = "# a title\ngene,note,s1,s2\n" + "".join(f"g{i},x,{i},{i}\n" for i in range(100))


@pytest.mark.parametrize(
    ("tail", "last_id", "values"),
    [
        ("007,NA,null,\n", "007", [np.nan, np.nan]),
        ('NA,"a, b",1,2\r\n', "NA", [1, 2]),
        ("1e5,x,-,2", "1e5", [np.nan, 2]),
        ("a,x,1,2,\n", "a", [1, 2]),
        ("\n,,,\n# note,,,\na,x,1,2\n", "a", [1, 2]),
        ('a,x,"1,5",2\n', "a", [1.5, 2]),
        ('a,"x\ny",1,2\n', "a", [1, 2]),
        ("a,x,0.000000000000000000123,2\n", "a", [1.23e-19, 2]),
    ],
)
def test_an_unusual_row_far_down_is_read(read, tail, last_id, values):
    table = read(HEAD + tail)
    assert (len(table), table.index[-1]) == (101, last_id)
    np.testing.assert_array_equal(table.iloc[-1], values)


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("a,x,1\n", "line 103 has 3 of"),
        ('a,"x,y",1\n', "line 103 has 3 of"),
        ("a,x,1,2,3\n", "line 103 has a value in column 5"),
        ("\n\ng1,x,1,2\n", "line 4 and line 105"),
        ('a,"x\ny",1,2\ng1,x,1,2\n', "line 4 and line 105"),
        ('"a,x,1,2\n"b",x,1,2\n', "line 103 opens a quote"),
        ("a,x,1\0005,2\n", "damaged"),
    ],
)
def test_a_fault_far_down_is_located(read, tail, message):
    with pytest.raises(ValueError, match=message):
        read(HEAD + tail)


def test_a_stray_word_far_down_is_found(read):
    rows = "".join(f"g{i}{',1' * 300}\n" for i in range(4096))
    header = ",".join(["gene", *(f"s{i}" for i in range(300))])
    with pytest.raises(ValueError, match="'TRUE' in column 's0' at line 4098"):
        read(f"{header}\n{rows}last,TRUE{',1' * 299}\n")
