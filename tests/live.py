"""A small road whose records are stamped now, with a queue that the day-one rules warn of."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from feeds.arrays import MINUTE
from feeds.stamps import iso

ROAD = '=I-9, <img src=x onerror="document.title=1">'
CORRIDOR = f"{ROAD} N"
NAMES = ("=a,1", "<b>b</b>", "c/3", "d")


class Road:
    """Starts `behind` minutes ago. A queue stands at the last two stations while it is jammed."""

    def __init__(self, start_daemon, folder, *, config="", behind=12):
        self.time = int(time.time()) // MINUTE * MINUTE - behind * MINUTE
        quoted = ROAD.replace('"', '""')
        lines = ["station,road,direction,milepost,period,latitude,longitude"]
        lines += [f'"{name}","{quoted}",N,{n / 2},60,44.{n},-93.2' for n, name in enumerate(NAMES)]
        (folder / "road.csv").write_text("\n".join(lines))
        self._start = lambda config: start_daemon(folder / "road.csv", None, config=config)
        self.restart(config)

    def restart(self, config):
        self.daemon = self._start(config)

    def drive(self, minutes, *, jammed):
        rows = []
        for _ in range(minutes):
            for number, name in enumerate(NAMES):
                speed, occupancy = (12, 45) if jammed and number >= 2 else (65, 8)
                reading = {"volume": 20, "occupancy": occupancy, "speed": speed}
                rows.append({"time": iso(self.time), "station": name} | reading)
            self.time += MINUTE
        assert self.daemon.send("records", rows)["accepted"] == len(rows)
        self.daemon.send("end")

    def alarm(self):
        (alarm,) = self.daemon.json("/api/alarms")
        return alarm


class Receiver(ThreadingHTTPServer):
    """A webhook on loopback. It answers with `status`, or hangs while that is None."""

    def __init__(self, status=200):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.tries, self.received = status, 0, []
        self.url = f"http://127.0.0.1:{self.server_port}/secret-path"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.status = 500
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.tries += 1
        while (status := self.server.status) is None:
            time.sleep(0.05)
        self.server.received += [body] * (status == 200)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass
