# Only `cameras` is required. docs/reference/configuration.md describes every setting.
# Test a change with `slda-monitor check --config FILE`, and apply it with `systemctl reload slda-monitor`.
# Relative paths are resolved against the directory of this file.

cameras:
  gate:
    url: rtsp://192.0.2.10:554/stream2  # a 640x360 substream at 10 fps is sufficient
    # username: viewer
    # password_file: secrets/gate       # or password: 'literal text'
    # model: gate.model                 # from `train`; without it, the camera learns its own model
    # alert_hours: ["Mon-Fri 18:00-07:00", "Sat-Sun"]
    # zones:                            # corners are [x, y], from 0 to 1, with the origin at the top left
    #   road:
    #     action: ignore
    #     area: [[0, 0], [1, 0], [1, 0.2], [0, 0.2]]
    #   yard:
    #     action: alert                 # on any person in the zone, even while the camera is learning
    #     area: [[0.5, 0.5], [1, 0.5], [1, 1], [0.5, 1]]
    #     hours: 22:00-06:00

# receivers:
#   automation:
#     type: webhook
#     url: http://127.0.0.1:8123/api/webhook/camera
#   on-call:
#     type: alertmanager
#     url: http://127.0.0.1:9093
#   home:
#     type: mqtt
#     url: mqtt://127.0.0.1:1883

# timezone: Europe/Berlin               # the default is the system time zone

false_alerts_per_day: 1                 # for each camera

retention:
  days: 30
  max_mb: 2000                          # total size of snapshots and clips
  near_misses: true                     # keep each day's ten highest episodes under the threshold, for 7 days

http:
  listen: 127.0.0.1:9180                # the dashboard. Any other address needs a password or a token
  # password_file: secrets/dashboard
  # token_file: secrets/api
  # metrics_token_file: secrets/prometheus  # authorises only /metrics
  # external_url: https://monitor.example.org  # for the links in notifications
