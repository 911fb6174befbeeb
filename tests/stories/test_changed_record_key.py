"""A record key that changes is noticed at start, and approvers are not told that someone edited the card."""

import re

import pytest

from nax_app.store import tables


def warnings(world):
    found = [entry["fix"] for entry in world.log if entry["event"] == "the record key has changed"]
    world.log.clear()
    return found


@pytest.mark.both_databases
async def test_a_changed_key_is_reported_at_each_start_until_it_is_listed(world):
    former = world.settings().signing_key
    early, late = await world.waiting(), await world.waiting()
    early.cards[0].edit(early.cards[0].body, by=world.app.bot.login)  # as the App does after a vote
    await world.settle()

    for _ in range(2):
        await world.restart(record_key="another")
        [fix] = warnings(world)
        assert "NAX_EARLIER_RECORD_KEYS" in fix
    assert "record key has changed" in await early.say("/nax approve", by="noor")
    assert not any("edited" in card.body for card in early.cards)
    assert not world.dispatches

    await world.restart(record_key="another", earlier_record_keys=former)
    assert warnings(world) == []
    for issue in (early, late):
        await issue.say("/nax approve", by="noor")
    assert len(world.dispatches) == 2
    assert former not in str(await world.backup())
    await world.restart(record_key="another")  # the last step of a rotation
    assert warnings(world) == []


async def test_a_leaked_key_can_be_retired(world):
    await world.restart(record_key="another")
    [fingerprint] = re.findall(r"add (\w{12}) to NAX_RETIRED_RECORD_KEYS", warnings(world)[0])

    await world.restart(record_key="another", retired_record_keys=fingerprint)

    assert warnings(world) == []
    with pytest.raises(ValueError, match="fingerprints"):
        world.settings(retired_record_keys="the-key-itself")


async def test_without_a_fingerprint_an_unedited_card_shows_that_the_key_changed(world):
    issue = await world.waiting()
    await world.db.write(lambda conn: conn.execute(tables.record_keys.delete()).close())

    await world.restart(record_key="another")

    assert "record key has changed" in await issue.say("/nax approve", by="noor")


@pytest.mark.both_databases
async def test_after_an_upgrade_a_record_shows_that_the_key_changed(world):
    former = world.settings().signing_key
    await world.waiting()
    as_migrated = tables.record_keys.update().values(fingerprint="0" * 12)
    await world.db.write(lambda conn: conn.execute(as_migrated).close())
    await world.wait(1)

    await world.restart(record_key="another")
    assert len(warnings(world)) == 1
    await world.restart(record_key="another", earlier_record_keys=former)
    assert warnings(world) == []
