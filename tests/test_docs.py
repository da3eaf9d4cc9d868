from benchmarks.publishing import filled_docs


def test_the_docs_hold_the_stored_results():
    stale = [path.name for path, text in filled_docs().items() if path.read_text() != text]
    assert not stale, "run python -m benchmarks.publishing"
