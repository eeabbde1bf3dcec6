"""Which hat a topic goes to."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.settings.sections.hats import Hat
from pawl.workflows.hats.routing import find_subscriber, matches_topic

BY_SPECIFICITY = ["build.done", "build.*", "*.done", "*.*", "*"]


@pytest.mark.parametrize("pattern", ["build", "build.*.*", "bu*.done", "**", "Build.done"])
def test_a_star_stands_for_one_whole_segment_and_case_counts(pattern):
    assert not matches_topic(pattern, "build.done")


@given(st.lists(st.sampled_from(BY_SPECIFICITY), unique=True, min_size=1))
def test_the_most_specific_pattern_wins_whatever_the_hats_are_called(patterns):
    roles = {f"hat{n}": Hat(triggers=(pattern,)) for n, pattern in enumerate(patterns)}
    best = min(patterns, key=BY_SPECIFICITY.index)
    assert find_subscriber("build.done", roles) == (f"hat{patterns.index(best)}", best)
