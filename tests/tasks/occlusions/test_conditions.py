import json

import pytest

from tasks.errors import InputError
from tasks.occlusions.conditions import Occlusion


def test_one_condition_has_one_spelling():
    spelt_out = Occlusion.parse({"rectangles": 2.0, "side": [0.1, 0.5], "fill": "Black"})
    assert len({spelt_out, Occlusion.parse({}), Occlusion.parse({"square": None})}) == 1
    typed = Occlusion.parse({"band": ["0", "1"], "fill": "grey"})
    assert typed == Occlusion.parse({"band": (0, 1), "fill": "gray"})


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({}, "2 black rectangles with sides 10% to 50% of the image's"),
        ({"square": 0.3, "fill": "texture"}, "a texture square over 30% of the image"),
        ({"band": [0.6, 1], "fill": "gray"}, "a gray band from 60% to 100% of the height"),
    ],
)
def test_is_described_and_survives_json(mapping, words):
    occlusion = Occlusion.parse(mapping)
    assert occlusion.describe() == words
    assert Occlusion.restore(json.loads(json.dumps(occlusion.spec())), {}) == occlusion


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ("black", "is a mapping"),
        ({"rectangle": 2}, "did you mean 'rectangles'"),
        ({"fill": "blak"}, "did you mean 'black'"),
        ({"rectangles": 0}, "rectangles must be a whole number from 1 to 100"),
        ({"rectangles": 1.5}, "whole number"),
        ({"side": 0.3}, "side must be two shares"),
        ({"side": [0.5, 0.1]}, "smaller share first"),
        ({"side": [10, 50]}, "each end of side must be a number from 0 to 1"),
        ({"square": 30}, "square must be a number from 0 to 1"),
        ({"square": float("nan")}, "square must be"),
        ({"band": [0.5, 0.5]}, "band must end past its start"),
        ({"band": [0.5, None]}, "band must be two shares"),
        ({"square": 0.3, "rectangles": 2}, "one shape"),
    ],
)
def test_a_bad_condition_is_named(mapping, message):
    with pytest.raises(InputError, match=message):
        Occlusion.parse(mapping)
