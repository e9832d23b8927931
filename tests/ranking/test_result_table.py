import polars as pl

from graphrec import Explanation, Offer, Page, Recommendations, Reranking
from graphrec.request_types import Removal, RerankedOffer, Shelf

OFFER = Offer("007", "<script>x</script>", 0.5, ("A & B", "C"), "default", None, None, False, {"<i>": 80, "rank": 3})
OWNED = (Removal("owned", "the player holds it"),)


def test_a_list_is_an_escaped_table_in_a_notebook():
    html = Recommendations((OFFER,), "default", 1, "id")._repr_html_()
    assert "<td>1</td><td>007</td><td>&lt;script&gt;x&lt;/script&gt;</td><td>0.5</td><td>A &amp; B; C</td>" in html
    assert "<th>&lt;i&gt;</th>" in html


def test_a_list_converts_to_a_frame_with_a_column_for_each_property():
    result = Recommendations((OFFER,), "default", 1, "id")
    assert result.to_pandas()[["rank", "id", "<i>", "properties.rank"]].values.tolist() == [[1, "007", 80, 3]]
    assert pl.DataFrame(result)["reasons"].to_list() == [["A & B", "C"]]
    assert list(Recommendations((), "default", 1, "id").to_pandas())[:4] == ["rank", "id", "name", "score"]


def test_the_other_results_add_their_own_columns():
    page = Page((Shelf("One", (OFFER, OFFER)), Shelf("Two", (OFFER,))), 1, "id")
    assert page.to_pandas()[["shelf", "rank"]].values.tolist() == [["One", 1], ["One", 2], ["Two", 1]]
    assert len(page.shelves[0].to_arrow()) == 2
    reranking = Reranking((RerankedOffer(**vars(OFFER), eligible=False, removed_by=OWNED),), "default", 1, "id")
    for result in (reranking, Explanation("007", "Name", False, OWNED, None, None)):
        [row] = result.to_arrow().to_pylist()
        assert (row["id"], row["eligible"], row["removed_by"]) == ("007", False, ["owned"])
