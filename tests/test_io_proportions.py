import csv

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as hs

import stged as st

TABLE = pd.DataFrame(
    [[0.5, 0.25, 0.25], [0, 1, 0], [1e-05, 0.2, 0.79999], [0.125, 0.5, 0.375]],
    index=["AAAC-1", "AAAG-1", "10x12", "AAAT-1"],
    columns=["L2/3 IT", "T, γδ", "0"],
)
CSV = TABLE.to_csv(lineterminator="\n")


def write_table(table, sep):
    """As R writes it: quoted text, and no field above the row names."""
    return table.to_csv(sep=sep, index_label=False, quoting=csv.QUOTE_NONNUMERIC)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def run(text):
        path = tmp_path_factory.getbasetemp() / "proportions.txt"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return st.io.read_proportions(path)

    return run


DWLS = TABLE.rename_axis("cell_ID").reset_index().set_axis(range(1, 5))
FILES = {
    "cell2location": TABLE.add_prefix("q05cell_abundance_w_sf_").to_csv(),
    "cell2location's obs": TABLE.add_prefix("q05cell_abundance_w_sf_").assign(n_genes=0.5).to_csv(),
    "cell2location transposed": TABLE.add_prefix("meanscell_abundance_w_sf_").T.to_csv(),
    "RCTD and CARD": TABLE.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "SPOTlight": write_table(TABLE.assign(res_ss=0.4), " "),
    "Stereoscope": TABLE.assign(noise_term=0.1).to_csv(sep="\t"),
    "DWLS": DWLS.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "DWLS by write.table": write_table(DWLS, "\t"),
    "DWLS without row numbers": DWLS.to_csv(index=False),
    "SONAR": write_table(TABLE, ","),
    "Tangram": TABLE.to_csv(index_label="barcode"),
    "write.csv2": TABLE.to_csv(sep=";", decimal=","),
    "transposed": TABLE.T.to_csv(),
    "names last": TABLE.assign(name=TABLE.index).to_csv(index=False),
    "coordinates": TABLE.assign(X=[3, 9, 1, 1], Y=0.5, in_tissue=1).to_csv(),
    "Excel": "\ufeffsep=,\r\n" + CSV.replace("\n", ",\r\n") + ",,,,\r\n",
    "title and total": "# exported\nWeights,,,\n\n" + CSV + "Total,0.62501,1.95,1.42499\n",
    "percent signs": TABLE.map(lambda value: f"{value:.3%}").to_csv(),
}


@pytest.mark.filterwarnings("ignore:The columns 'X', 'Y'")
@pytest.mark.parametrize("name", FILES)
def test_layouts(read, name):
    pd.testing.assert_frame_equal(read(FILES[name]), TABLE)


@given(hs.lists(hs.text('aé ,;"/+#', min_size=1).map("T{}T".format), min_size=1, unique=True), hs.sampled_from(",\t; "))
def test_any_quoted_names_come_back(read, names, sep):
    table = pd.DataFrame(np.random.default_rng(0).random((len(names) + 3, len(names))), columns=names).rename(
        "s{}".format
    )
    pd.testing.assert_frame_equal(read(write_table(table, sep)), table)


def test_gzip(tmp_path):
    TABLE.to_csv(tmp_path / "W.tsv.gz", sep="\t")
    pd.testing.assert_frame_equal(st.io.read_proportions(tmp_path / "W.tsv.gz"), TABLE)


def test_missing_values_and_names_that_look_like_them(read):
    table = read(",NA,None\n007,NA,1\n08,,n/a\n")
    pd.testing.assert_frame_equal(table, pd.DataFrame([[np.nan, 1], [np.nan] * 2], ["007", "08"], ["NA", "None"]))


def test_scores_that_sum_to_one_over_the_spots_are_not_transposed(read):
    scores = TABLE / TABLE.sum()
    pd.testing.assert_frame_equal(read(scores.to_csv()), scores)


def test_other_columns_are_left_out_with_a_warning(read):
    table = pd.concat([TABLE, TABLE.rename("{}b".format)])
    for extra in ({"note": "checked"}, {"n_genes": np.arange(900, 908)}, {"Total": 1.0}):
        with pytest.warns(UserWarning, match=f"'{next(iter(extra))}'.* left out"):
            pd.testing.assert_frame_equal(read(table.assign(**extra).to_csv()), table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CSV.split("\n")[0], "no rows"),
        (CSV.split("\n", 1)[1], "line 1 holds numbers, not a header"),
        (CSV[:-12], "line 5 has 2 fields where most have 4"),
        (CSV.replace("0.125", "#DIV/0!"), "line 5 has '#DIV/0!' in column 'L2/3 IT'"),
        (CSV.replace("0.125", "Inf"), "line 5 has 'Inf'"),
        (CSV.replace("AAAT", "AAAC"), "'AAAC-1' in line 5 is empty or a duplicate"),
        (TABLE.to_csv(index=False), "no column of spot names"),
        ("B cells T cells\ns1 0.5 0.5\ns2 0.5 0.5\n", "header in line 1 has 4 fields"),
        ("spot\ta\tb\ns1\t1,234\t2.5\ns2\t1.5\t2.5\n", "'1,234'"),
        (",a,a\ns1,0.5,0.5\n", "duplicate columns 'a'"),
        (",spot_class,first_type,second_type,min_score\ns1,singlet,B,T,40.2\n", r"results\$weights"),
        (TABLE.add_prefix("stdscell_abundance_w_sf_").to_csv(), "standard deviations"),
        (CSV.encode("utf-16"), "UTF-8"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=f"proportions.txt.*{message}"):
        read(text)


@pytest.mark.parametrize("tool", ["card", "cell2location", "rctd", "spotlight", "stereoscope"])
def test_published_files(shared, tool):
    spots, reference = (ad.read_h5ad(shared / "cases/paper_cortex" / f"{part}.h5ad") for part in ("spots", "reference"))
    path = shared / "inputs" / f"{tool}.csv"
    table, expected = st.io.read_proportions(path), pd.read_csv(path, index_col=0)
    pd.testing.assert_frame_equal(table, expected)
    if tool == "spotlight":
        with pytest.raises(ValueError, match="'spots1'"):
            st.tl.deconvolve(spots, reference, proportions=table)
        table.index = spots.obs_names
    st.tl.deconvolve(spots, reference, proportions=table)
    used = st.get.proportions(spots)[expected.columns.str.replace(".", "_")]
    np.testing.assert_allclose(used, expected, atol=1e-5)
