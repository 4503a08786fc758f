import pytest

from backstory.index.authoring.create import scan_repository
from backstory.index.locate.service import locate_files
from tests.support import copy_sample, make_fake_token, run_cli, write_files

ORDERS = "store/orders.py"


@pytest.fixture
def shop(repo):
    copy_sample("aoci/shop", repo)
    write_files(repo, {ORDERS: "def place(): pass\n", "store/stock.py": "def reserve(): pass\n"})
    write_files(repo, {f"other/{number}.py": "pass\n" for number in range(30)})
    scan_repository(repo)
    return repo


def replace_in_volume(root, old, new):
    volume = root / "aoci.code.txt"
    volume.write_bytes(volume.read_bytes().replace(old.encode(), new.encode()))


def test_locate_matches_entry_text(shop):
    [hit] = locate_files(shop, "checkout deadlocks")
    assert (hit.path, hit.stale) == (ORDERS, False)
    assert hit.entry.startswith("orders.py[POR9XM]: F:Saves and cancels orders")
    assert [hit.path for hit in locate_files(shop, "种子库存")] == ["store/stock.py"]


def test_entry_match_outranks_single_source_mention(shop):
    write_files(shop, {"other/1.py": "# A checkout is not handled here.\n"})
    assert [hit.path for hit in locate_files(shop, "checkout deadlocks")] == [ORDERS, "other/1.py"]


def test_entry_is_marked_stale_without_refresh(shop):
    locate_files(shop, "deadlock")
    write_files(shop, {ORDERS: "def move(): pass\n"})
    assert [hit.stale for hit in locate_files(shop, "deadlock", refresh=False)] == [True]
    assert run_cli("locate", "deadlock").stdout.startswith(f"{ORDERS}\n    [stale] orders.py[POR9XM]")


def test_edited_entry_is_reindexed_and_redacted(shop):
    locate_files(shop, "deadlock")
    token = make_fake_token()
    replace_in_volume(shop, "deadlock", f"starve {token}")
    assert ORDERS not in [hit.path for hit in locate_files(shop, f"deadlock {token[4:]}")]
    [hit] = locate_files(shop, "starve")
    assert "starve [REDACTED" in hit.entry


def test_locate_works_with_invalid_index(shop):
    (shop / "aoci.code.txt").unlink()
    assert [(hit.path, hit.entry) for hit in locate_files(shop, "reserve")] == [("store/stock.py", None)]
    assert "Index entries were not used" in run_cli("map", "status").stdout
