"""Build the human Gene Ontology table that ships in the package.

    apt-get install r-bioc-org.hs.eg.db r-bioc-go.db
    python scripts/build_human_go.py

Both R packages are SQLite files, so R is not needed. The same versions give the same table.
"""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

from stged.datasets._gene_ontology import HUMAN_TABLE, with_ancestors


def query(path, statement):
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        return pd.read_sql_query(statement, connection)


def joined(table, column):
    return table.groupby("id")[column].agg(lambda values: " ".join(sorted(set(values))))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--library", type=Path, default=Path("/usr/lib/R/site-library"), help="R's package folder")
    library = parser.parse_args().library
    ontology, human = library / "GO.db/extdata/GO.sqlite", library / "org.Hs.eg.db/extdata/org.Hs.eg.sqlite"

    terms = query(ontology, "SELECT go_id AS id, term FROM go_term WHERE ontology = 'BP' ORDER BY go_id")
    parents = query(
        ontology,
        "SELECT child.go_id AS id, parent.go_id AS parent FROM go_bp_parents AS link "
        "JOIN go_term AS child ON child._id = link._id JOIN go_term AS parent ON parent._id = link._parent_id "
        "WHERE parent.ontology = 'BP'",
    )
    annotations = "SELECT DISTINCT go_id AS id, symbol AS gene FROM {} JOIN gene_info USING (_id)"
    direct, inherited = query(human, annotations.format("go_bp")), query(human, annotations.format("go_bp_all"))

    table = terms[terms["id"].isin(inherited["id"])].set_index("id")
    table = table.assign(parents=joined(parents, "parent"), genes=joined(direct, "gene")).fillna("").reset_index()
    rebuilt = with_ancestors(table)
    if set(zip(rebuilt["id"], rebuilt["gene"], strict=True)) != set(inherited.itertuples(index=False, name=None)):
        raise SystemExit("Direct annotations and parents do not add up to org.Hs.eg.db's own go_bp_all.")
    table.to_csv(HUMAN_TABLE, sep="\t", index=False, lineterminator="\n")
    print(query(human, "SELECT * FROM metadata WHERE name LIKE 'GO%DATE'").to_string(index=False, header=False))
    print(f"{len(table):,} terms, {direct['gene'].nunique():,} genes, {HUMAN_TABLE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
