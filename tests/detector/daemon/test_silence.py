from contextlib import closing

from detector.daemon.dispatch import Dispatcher
from detector.daemon.intake import Intake
from detector.daemon.journal import Journal
from detector.daemon.workers import Pool
from detector.settings import Settings
from feeds.arrays import HOUR
from feeds.table import Table
from tests.daemon import wait_for


def test_silence_closes_a_half_filled_step_and_recovery_repeats_it(day, model, tmp_path):
    settings, network = Settings(daemon={"workers": 1}), day.network
    rows = day.records[0][day.records[0].time <= day.start + HOUR]

    def newest_step_after(act):
        with closing(Journal(tmp_path)) as journal, closing(Pool(network, model, settings)) as pool:
            dispatcher = Dispatcher(network, settings.feed, model, pool)
            act(Intake(network, settings.feed, journal, dispatcher), journal)
            results = []
            wait_for(lambda: results.extend(pool.exchange()) or pool.idle)
            return results[-1].standings[0].now - day.start

    def live(intake, _):
        intake.take(Table("records", rows.to_arrow(network)))
        intake.notice_silence(records=HOUR, crashes=HOUR)
        assert intake.stale_corridors == 0
        intake.notice_silence(records=0, crashes=HOUR)
        assert intake.stale_corridors == 2

    def recover(intake, journal):
        for _, kind, payload in journal.entries():
            intake.recover(kind, payload, current=True)

    assert newest_step_after(live) == newest_step_after(recover) == HOUR + 60
