from deixis.engine.training.journal import Entry, Journal, Mark
from deixis.engine.training.recipe import read_recipe


def test_a_log_is_read_in_parts_and_whole_again_once_a_resumed_run_has_cut_it(tmp_path):
    journal, recipe = Journal(tmp_path), read_recipe("small")

    def steps(mark):
        entries, mark = journal.since(mark)
        return [entry.step for entry in entries], mark

    assert steps(Mark()) == ([], Mark())
    journal.begin(recipe, "", 0)
    for step in (1, 2):
        journal.add(Entry(step, {"loss": 1.0}))
    first, mark = steps(Mark())
    journal.add(Entry(3, {"loss": 1.0}))
    with next(tmp_path.glob("*.jsonl")).open("ab") as log:
        log.write(b'{"step": 4')
    second, mark = steps(mark)
    assert (first, second, steps(mark)[0]) == ([1, 2], [3], [])
    journal.begin(recipe, "", 2)
    assert steps(mark)[0] == [1, 2]
    journal.begin(recipe, "", 0)
    for step in range(1, 6):
        journal.add(Entry(step, {"loss": 2.0}))
    assert steps(mark)[0] == [1, 2, 3, 4, 5]
