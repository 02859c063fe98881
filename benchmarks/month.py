"""Simulate thirty days of regular people at one camera that learns online. Every alert is false.

python -m benchmarks.month [--people 100] [--days 30]
"""

import argparse
import json
import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.daemon_kit import measure_disk_usage_mb, read_pss_mb
from monitor.common.clock import DAY_S
from testing.simulation import CameraSimulation, make_person_rows

LATE_ARRIVAL_INTERVAL_DAYS = 3


def simulate_day(simulation, day_index, person_count):
    """Simulate until midnight. On some days, one more person appears between 19:00 and 23:00."""
    simulation.simulate_working_day(day_index, person_count)
    if day_index % LATE_ARRIVAL_INTERVAL_DAYS == 0:
        simulation.advance_to(day_index, 19 + day_index * 7 % 5)
        simulation.simulate_track(make_person_rows(day_index))
    simulation.advance_to(day_index + 1, 0)


def main():
    """Run the benchmark. Print a JSON line for each day, and one with the false-alert rate since the first model."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=100, help="per day, from 08:00 to 18:00")
    parser.add_argument("--days", type=int, default=30)
    arguments = parser.parse_args()
    first_model_unix_time_s = 0
    with TemporaryDirectory() as directory_name:
        state_directory = Path(directory_name)
        simulation = CameraSimulation(state_directory)
        for day_index in range(arguments.days):
            simulate_day(simulation, day_index, arguments.people)
            if not first_model_unix_time_s and simulation.pipeline.model:
                first_model_unix_time_s = simulation.unix_time_s
            day_result = {
                "day": day_index + 1,
                "alerts": len(simulation.get_started_alerts()),
                "disk_mb": round(measure_disk_usage_mb(state_directory), 1),
                "pss_mb": round(read_pss_mb([os.getpid()])),
            }
            print(json.dumps(day_result), flush=True)
        alerts = simulation.get_started_alerts()
        rate_per_day = len(alerts) * DAY_S / (simulation.unix_time_s - first_model_unix_time_s)
        print(json.dumps({"false_alerts_per_day": rate_per_day, "causes": Counter(alert.cause for alert in alerts)}))


if __name__ == "__main__":
    main()
