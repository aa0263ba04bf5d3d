import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some
from scipy.stats import false_discovery_control, fisher_exact

import stged as st

SETS = {"first": list("ABCD"), "second": list("CDEFG"), "third": list("HIJ")}
GMT = "first\tabout it\tA\tB\tC\tD\nsecond\t\tC\tD\tE\tF\tG\nthird\tna\tH\tI\tJ\n"


def enrich(genes="ABC", **options):
    return st.tl.enrichment(list(genes), **{"gene_sets": SETS, "min_size": 1} | options)


@given(seed=some.integers(0, 1000))
def test_is_fishers_test(seed):
    rng = np.random.default_rng(seed)
    names = [f"g{i}" for i in range(60)]
    sets = {f"set{i}": set(rng.choice(names, rng.integers(3, 30))) for i in range(8)}
    genes, universe = set(rng.choice(names, 20)), set(rng.choice(names, 70))
    table = st.tl.enrichment(genes, gene_sets=sets, universe=universe, min_size=3, max_size=15)
    query, expected = genes & universe, {}
    for term, members in sets.items():
        inside, outside = members & universe, universe - members
        if 3 <= len(inside) <= 15 and inside & query:
            counts = [[len(side & query), len(side - query)] for side in (inside, outside)]
            expected[term] = fisher_exact(counts, alternative="greater").pvalue
    assert dict(zip(table["term"], table["pval"], strict=True)) == pytest.approx(expected)
    tested = sum(3 <= len(members & universe) <= 15 for members in sets.values())
    factor = max(tested / 4 / max(len(table), 1), 1)
    np.testing.assert_allclose(table["padj"], np.minimum(factor * false_discovery_control(table["pval"]), 1))
    assert table["pval"].is_monotonic_increasing
    assert [set(found.split(";")) for found in table["genes"]] == [sets[term] & query for term in table["term"]]


def test_counts_and_the_users_spelling():
    first = enrich(["a", "B", "B", "C", "unknown", None]).iloc[0]
    assert first[["term", "overlap", "set_size", "query_size", "universe_size"]].tolist() == ["first", 3, 4, 3, 10]
    assert first[["gene_ratio", "fold_enrichment", "pval"]].tolist() == pytest.approx([1, 2.5, 4 / 120])
    assert first["genes"] == "B;C;a"


def test_gene_ontology_is_the_default():
    genes = ["ISG15", "IFIT1", "IFIT2", "IFIT3", "MX1", "OAS1", "RSAD2"]
    assert "virus" in st.tl.enrichment(genes)["term"][0]
    annotated = st.datasets.gene_ontology()["gene"].cat.categories[:3000].union(genes)
    assert st.tl.enrichment(genes, universe=[*annotated, "NOT-A-GENE"])["universe_size"][0] == len(annotated)


@pytest.mark.parametrize("name", ["macrophage", "tcell"])
def test_reproduces_enrichgo(shared, name):
    expected = pd.read_csv(shared / f"resources/enrichgo_pdac_{name}.csv.gz", index_col="ID")
    go = st.datasets.gene_ontology()
    tested = go["gene"][go.groupby("id", observed=True)["gene"].transform("size").between(10, 500)]
    genes = sorted(set("/".join(expected["geneID"]).split("/")))
    padding = go["gene"].cat.categories.difference(tested.unique().tolist())
    genes += list(padding[: int(expected["GeneRatio"].iloc[0].split("/")[1]) - len(genes)])
    found = st.tl.enrichment(genes).set_index("id")
    assert set(found.index) == set(expected.index)
    np.testing.assert_allclose(
        found.loc[expected.index, ["pval", "padj"]], expected[["pvalue", "p.adjust"]], rtol=1e-10
    )


@pytest.mark.parametrize(
    "text", [GMT, "\ufeff" + GMT.replace("\n", "\t\t\r\n\r\n"), GMT.replace("\tA\t", '\t"A"\t A \t'), GMT + GMT]
)
@pytest.mark.parametrize("suffix", [".gmt", ".gmt.gz"])
def test_gmt(tmp_path, text, suffix):
    path = tmp_path / f"sets{suffix}"
    path.write_bytes(gzip.compress(text.encode()) if suffix.endswith("gz") else text.encode())
    pd.testing.assert_frame_equal(enrich(gene_sets=path), enrich().assign(id=["about it", ""]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GMT.replace("\t", ",").encode(), "Line 1 .* separated by tabs"),
        ((GMT + "first\t\tZ\n").encode(), "Line 4 .* second set 'first'"),
        (GMT.encode("utf-16"), "UTF-8"),
        (b"", "no gene"),
    ],
)
def test_bad_gmt(tmp_path, content, message):
    (tmp_path / "sets.gmt").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        enrich(gene_sets=str(tmp_path / "sets.gmt"))


def test_table_of_sets():
    table = pd.Series(SETS, name="gene").explode().rename_axis("term").reset_index()
    pd.testing.assert_frame_equal(enrich(gene_sets=table), enrich())


def test_an_empty_list_gives_an_empty_table():
    table = enrich([])
    assert table.empty
    assert table.columns.equals(enrich().columns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"genes": ["ENSG01"]}, "None of genes .*ENSG01"),
        ({"universe": []}, "No gene of universe"),
        ({"universe": ["Y", "Z"]}, "No gene of universe"),
        ({"min_size": 10}, "min_size=10 .* 3 to 5"),
        ({"max_size": 0}, "max_size"),
        ({"gene_sets": {}}, "no gene"),
        ({"gene_sets": pd.DataFrame({"set": [1]})}, "'term' and 'gene'"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        enrich(**options)


def test_a_table_is_no_gene_list():
    with pytest.raises(TypeError, match="column of genes"):
        st.tl.enrichment(pd.DataFrame({"gene": ["A"]}))


def test_plot_draws_the_significant_terms():
    table = enrich(gene_sets={"_costs $5 or $6": SETS["first"], "second": SETS["second"], "third": SETS["third"]})
    ax = st.pl.enrichment(table, alpha=1)
    ax.figure.canvas.draw()
    (dots,) = ax.collections
    assert [label.get_text() for label in ax.get_yticklabels()] == ["second", r"_costs \$5 or \$6"]
    np.testing.assert_allclose(dots.get_offsets(), [[1 / 3, 0], [1, 1]])
    np.testing.assert_allclose(dots.get_array(), -np.log10(table["padj"][::-1]))
    assert dots.get_sizes()[1] == pytest.approx(3 * dots.get_sizes()[0])
    assert "No term" in st.pl.enrichment(table).texts[0].get_text()
    assert "No term" in st.pl.enrichment(enrich([])).texts[0].get_text()


def test_short_random_lists_are_not_enriched():
    genes, rng = st.datasets.gene_ontology()["gene"].unique(), np.random.default_rng(0)
    lists = [rng.choice(genes, size) for size in (2, 2, 3, 3, 4, 5)]
    assert sum((st.tl.enrichment(names)["padj"] <= 0.05).any() for names in lists) <= 1


def test_symbols_that_r_has_changed_match():
    assert enrich(["HLA.DRA"], gene_sets=SETS | {"antigens": ["HLA-DRA"]})["genes"].tolist() == ["HLA.DRA"]


def test_the_tables_of_an_untested_type_give_an_empty_one():
    assert enrich([], universe=[]).empty


def test_a_term_may_start_with_a_quote(tmp_path):
    (tmp_path / "sets.gmt").write_text(GMT.replace("first", '"Cold" tumors'))
    assert enrich(gene_sets=tmp_path / "sets.gmt")["term"][0] == '"Cold" tumors'
