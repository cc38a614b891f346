from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dgm.cluster.tickets import DONE, FREE, Tickets


def test_each_ticket_goes_to_one_holder_even_if_renames_seem_to_fail(tmp_path, monkeypatch):
    rename = Path.rename

    def lose_the_answer(*paths):
        rename(*paths)
        raise FileNotFoundError

    tickets = Tickets(tmp_path / "r@", tmp_path)
    tickets.issue(range(60))
    monkeypatch.setattr(Path, "rename", lose_the_answer)
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda holder: list(iter(lambda: tickets.take(holder), None)), "abcd"))
    assert sorted(index for share in shares for index in share) == list(range(60))


def test_a_new_driver_leaves_tickets_with_their_holders(tmp_path):
    tickets = Tickets(tmp_path / "r@", tmp_path)
    tickets.issue(range(3))
    assert [tickets.take(holder) for holder in ("9_0", "9_0", "9_1")] == [0, 1, 2]
    tickets.move(0, "9_0", DONE)
    tickets.issue(range(4))
    tickets.free(lambda holder: holder != "9_1")
    assert tickets.holders() == {0: DONE, 1: FREE, 2: "9_1", 3: FREE}
