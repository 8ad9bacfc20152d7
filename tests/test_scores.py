"""The tables of the manual say what their draws hold."""

import pandas as pd

from benchmarks import scores

INDEX = pd.MultiIndex.from_product([["wine", "iris", "moons"], range(2)])
ERRORS = pd.DataFrame({"Ours": [1, 3, 9, 9, 5, 6], "Peer": [4, 4, 6, 8, 5.49, 5.49]}, INDEX)


def test_the_best_is_bold_and_a_peer_that_wins_is_named():
    assert scores.compared(scores.with_mean(ERRORS), ["Peer"]).splitlines()[2:] == [
        "| wine | **2.0±1.4** | 4.0±0.0 |",
        "| iris | 9.0±0.0 | **7.0±1.4** |",
        "| moons | **5.5±0.7** | **5.5±0.0** |",
        "| Mean | **5.5±0.7** | **5.5±0.5** |",
        "",
        "A peer is ahead of Ours on iris.",
    ]


def test_a_printed_value_follows_ours_of_the_same_row_and_column():
    printed = pd.DataFrame({"moons": [1, 2], "iris": [3, 4], "wine": [5, 6]}, ["Peer", "Ours"])
    table = scores.beside(scores.transposed(ERRORS), printed).splitlines()
    assert table[0] == "|  | wine | iris | moons |"
    assert table[2] == "| Ours | 2.0±1.4 (6.0) | 9.0±0.0 (4.0) | 5.5±0.7 (2.0) |"


def test_the_best_peer_is_chosen_by_its_mean_and_named():
    best, names = scores.best_of(ERRORS)
    assert best.tolist() == [1, 3, 6, 8, 5.49, 5.49]
    table = scores.compared(best.to_frame("Best"), names={"Best": names})
    assert table.splitlines()[3] == "| iris | **7.0±1.4** Peer |"
