"""What a browser needs in order to free a long chain. tests/browser/check_site.py tries it there."""

import inspect

from msnb.core.chains import CarefulLink


def test_a_chain_is_freed_at_once_and_its_far_end_is_no_deeper_than_its_near_one():
    depths = []

    class Item:
        def __del__(self):
            depths.append(len(inspect.stack(0)))

    chain = ()
    for _ in range(20):
        chain = CarefulLink((chain, Item()))
    tail = chain[0][0]
    del chain
    assert len(depths) == 2 and len(tail) == 2  # a part that is still held stays whole
    del tail
    assert len(depths) == 20 and len(set(depths)) == 1
