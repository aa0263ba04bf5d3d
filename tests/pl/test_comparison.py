import numpy as np
import pandas as pd
import pytest

import stged as st


def test_bars_are_the_scores():
    index = pd.MultiIndex.from_product([["true", "own"], ["counts", "$x$"]])
    scores = pd.DataFrame(
        {"pcc": [0.6, 0.5, 0.4, 0.3], "misassigned": [0.2, np.nan, 0.3, np.nan], "jsd": np.nan}, index
    )
    pcc, misassigned = st.pl.comparison(scores)
    assert [(round(bar.get_center()[1]), bar.get_width()) for bar in pcc.patches] == [
        (0, 0.6),
        (1, 0.5),
        (0, 0.4),
        (1, 0.3),
    ]
    assert [label.get_text() for label in pcc.get_yticklabels()] == ["counts", r"\$x\$"]
    assert [bar.get_width() for bar in misassigned.patches] == [0.2, 0.3]
    assert [text.get_text() for text in misassigned.get_legend().get_texts()] == ["true", "own"]
    assert [bar.get_width() for bar in st.pl.comparison(scores.loc["own"], metrics="pcc").patches] == [0.4, 0.3]
    with pytest.raises(KeyError, match="metrics"):
        st.pl.comparison(scores, metrics=["auc"])
