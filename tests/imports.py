"""Imports files into a scratch dataset, and reads it back with pandas alone."""

import pandas as pd

from detector.settings import Settings
from replay.imports import import_files

CHICAGO = "America/Chicago"
MEASURES = ["volume", "occupancy", "speed"]

IRIS_CONFIG = """<?xml version='1.0'?>
<!DOCTYPE tms_config [<!ATTLIST r_node lanes CDATA '0'>]>
<tms_config time_stamp='Tue Oct 02 20:00:05 CDT 2018'>
<corridor route='I-35W' dir='SB'>
  <r_node name='a' station_id='S1' lon='-93.0' lat='45.02' lanes='2'>
    <detector name='11' lane='1' field='30'/><detector name='12' lane='2' field='26'/>
    <detector name='19' lane='1' category='V'/>
  </r_node>
  <r_node name='b' n_type='Exit' lon='-93.0' lat='45.01'><detector name='x' category='X'/></r_node>
  <r_node name='c' station_id='S2' lon='-93.0' lat='45.00' lanes='1'>
    <detector name='21' lane='1'/>
  </r_node>
</corridor></tms_config>"""


def iris_incidents(*rows, stamp="17:46:07"):
    """From (name, replaces, type, clock time, latitude)."""
    lines = (
        f"<incident name='{name}' replaces='{replaces}' event_type='INCIDENT_{kind}' "
        f"event_date='Thu Oct 11 {clock} CDT 2018' lane_type='Mainline' road='I-35W' dir='SB' "
        f"lon='-93.0' lat='{latitude}'/>"
        for name, replaces, kind, clock, latitude in rows
    )
    root = f"<active_incidents time_stamp='Thu Oct 11 {stamp} CDT 2018'>"
    return f"{root}{''.join(lines)}</active_incidents>"


class Imported:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "dataset"

    def __call__(self, *paths, files=None, mapping=None, **options):
        """`files` has the content of each by its name, and `mapping` the text of one."""
        for name, content in (files or {}).items():
            paths += (self.folder / name,)
            paths[-1].write_bytes(content.encode() if isinstance(content, str) else content)
        if mapping:
            (self.folder / "mapping.toml").write_text(mapping)
            options["mapping"] = self.folder / "mapping.toml"
        self.account = import_files(paths, self.out, Settings(), **options)
        return self

    def left_out(self, words):
        return sum(count for (_, why), count in self.account.left_out.items() if words in why)

    @property
    def records(self):
        table = pd.read_parquet(self.out / "records").astype({"station": str})
        return table.sort_values(["time", "station", "lane"], ignore_index=True)

    @property
    def rows(self):
        """The records as tuples, with UTC clock times, rounded figures and None for a blank."""
        return [
            (f"{time:%H:%M:%S}", station, lane, *(round(v, 2) if v == v else None for v in values))
            for time, station, lane, *values in self.records.itertuples(index=False)
        ]

    @property
    def stations(self):
        return pd.read_parquet(self.out / "stations.parquet").set_index("station")

    @property
    def crashes(self):
        return pd.read_parquet(self.out / "crashes.parquet")
