"""Programs written for a release keep working. Each release's API is frozen in tests/releases."""

import json
from functools import cache
from pathlib import Path

import pytest

import labelgraph as lg
from tests import public_api
from tests.samples import blobs

RELEASES = pytest.mark.parametrize(
    "release",
    [
        pytest.param(json.loads(path.read_text()), id=path.stem)
        for path in sorted((Path(__file__).parent / "releases").glob("*.json"))
    ],
)
# Defaults that gave wrong results, or took n² time, and so were corrected.
CORRECTED = {
    (f"labelgraph.{name}", "decision"): "'auto'"
    for name in ("Harmonic", "Spreading", "Poisson", "AnchorGraph")
} | {("labelgraph.cluster.kneighbors_graph", "search"): "'auto'"}


@RELEASES
def test_names_and_parameters(release):
    today = public_api.public_objects()
    for name, released in release["parameters"].items():
        found = public_api.parameters(today[name])
        released = [[p, kind, CORRECTED.get((name, p), default)] for p, kind, default in released]
        released = [one for one in released if not public_api.is_removed(name, one[0])]
        for one in released:
            if one[0] == "unlabeled" and [*one[:2], "'auto'"] in found:
                one[2] = "'auto'"  # -1 hid a class of that name
        by_position = [one for one in released if one[1] != "KEYWORD_ONLY"]
        assert found[: len(by_position)] == by_position, name
        assert [one for one in released if one not in found] == [], name
        assert [one for one in found if one not in released and one[2] is None] == [], name


@RELEASES
def test_flags(release):
    today = public_api.flags()
    assert {flag: today.get(flag) for flag in release["flags"]} == release["flags"]
    commands = {flag.split()[0] for flag in release["flags"]}
    added = [flag for flag in today if flag not in release["flags"] and flag.split()[0] in commands]
    assert [flag for flag in added if today[flag][2]] == []


@cache
def fitted(name):
    X, _, y = blobs(60, 2, 10)
    return getattr(lg, name)().fit(X, y)


@RELEASES
def test_fitted_attributes(release):
    for name, attributes in release["attributes"].items():
        missing = [one for one in attributes if not hasattr(fitted(name), one)]
        assert [one for one in missing if not public_api.is_removed(name, one)] == [], name
