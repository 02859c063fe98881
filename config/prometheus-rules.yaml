# Add this file to `rule_files`, and scrape the daemon as the job `slda-monitor`.
groups:
  - name: slda-monitor
    rules:
      # Remove this rule if the daemon posts to Alertmanager directly, which is faster and includes the reason.
      - alert: SldaIrregularBehaviour
        expr: increase(slda_alerts_total{kind=~"behaviour|presence"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} raised a {{ $labels.kind }} alert"

      - alert: SldaCameraDown
        expr: slda_camera_up == 0 unless ignoring (state) slda_camera_state{state="ended"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} sends no video"

      - alert: SldaCameraOverloaded
        expr: slda_camera_state{state="overloaded"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} drops most frames because its reader is overloaded"

      - alert: SldaCameraUndecodable
        expr: slda_camera_state{state="undecodable"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} sends video that cannot be decoded"

      - alert: SldaFallingBehind
        expr: rate(slda_frames_shed_total[5m]) > 0.1 * rate(slda_frames_analysed_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.camera }} skips frames because analysis is too slow"

      - alert: SldaMessagesDropped
        expr: increase(slda_messages_dropped_total{reason!="disconnected"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages from readers are dropped: {{ $labels.reason }}"

      - alert: SldaDeliveryStuck
        expr: slda_outbox_depth > 0 unless ignoring (result) increase(slda_deliveries_total{result="delivered"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Alerts are not reaching {{ $labels.receiver }}"

      - alert: SldaDiskFull
        expr: slda_unsaved_events > 0 or increase(slda_media_refused_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "slda-monitor has no disk space for alerts or their clips"

      - alert: SldaDaemonDown
        expr: up{job="slda-monitor"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "slda-monitor is not responding"
