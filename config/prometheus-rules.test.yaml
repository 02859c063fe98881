# promtool test rules config/prometheus-rules.test.yaml
rule_files: [prometheus-rules.yaml]
evaluation_interval: 1m
tests:
  - name: behaviour fires for five minutes, and a restart of the daemon does not
    interval: 1m
    input_series:
      - {series: 'slda_alerts_total{camera="gate",kind="behaviour"}', values: 0x4 1x10 0x10}
      - {series: 'slda_alerts_total{camera="gate",kind="camera"}', values: 0+1x25}
    alert_rule_test:
      - {eval_time: 4m, alertname: SldaIrregularBehaviour}
      - eval_time: 6m
        alertname: SldaIrregularBehaviour
        exp_alerts:
          - exp_labels: {camera: gate, kind: behaviour, severity: warning}
            exp_annotations: {summary: gate raised a behaviour alert}
      - {eval_time: 17m, alertname: SldaIrregularBehaviour}

  - name: a camera is down, but not one that reboots or a file that has ended
    interval: 1m
    input_series:
      - {series: 'slda_camera_up{camera="gate"}', values: 1 0x9}
      - {series: 'slda_camera_up{camera="yard"}', values: 1 1 1 0 1x5}
      - {series: 'slda_camera_up{camera="file"}', values: 0x9}
      - {series: 'slda_camera_state{camera="gate",state="ended"}', values: 0x9}
      - {series: 'slda_camera_state{camera="file",state="ended"}', values: 1x9}
    alert_rule_test:
      - eval_time: 3m
        alertname: SldaCameraDown
        exp_alerts:
          - exp_labels: {camera: gate, severity: warning}
            exp_annotations: {summary: gate sends no video}

  - name: a sustained overloaded or undecodable state fires, and a brief one does not
    interval: 1m
    input_series:
      - {series: 'slda_camera_state{camera="gate",state="overloaded"}', values: 0 1x5}
      - {series: 'slda_camera_state{camera="yard",state="overloaded"}', values: 0 0 0 1 0 0}
      - {series: 'slda_camera_state{camera="door",state="undecodable"}', values: 0 1x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: SldaCameraOverloaded
        exp_alerts:
          - exp_labels: {camera: gate, state: overloaded, severity: warning}
            exp_annotations: {summary: gate drops most frames because its reader is overloaded}
      - eval_time: 3m
        alertname: SldaCameraUndecodable
        exp_alerts:
          - exp_labels: {camera: door, state: undecodable, severity: warning}
            exp_annotations: {summary: door sends video that cannot be decoded}

  - name: steady shedding fires, and a little does not
    interval: 1m
    input_series:
      - {series: 'slda_frames_analysed_total{camera="gate"}', values: 0+300x20}
      - {series: 'slda_frames_shed_total{camera="gate"}', values: 0+200x20}
      - {series: 'slda_frames_analysed_total{camera="yard"}', values: 0+600x20}
      - {series: 'slda_frames_shed_total{camera="yard"}', values: 0+5x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: SldaFallingBehind
        exp_alerts:
          - exp_labels: {camera: gate, severity: warning}
            exp_annotations: {summary: gate skips frames because analysis is too slow}

  - name: an outbox that does not move fires, and a busy one does not
    interval: 1m
    input_series:
      - {series: 'slda_outbox_depth{receiver="stuck"}', values: 2x20}
      - {series: 'slda_deliveries_total{receiver="stuck",result="delivered"}', values: 7x20}
      - {series: 'slda_outbox_depth{receiver="busy"}', values: 2x20}
      - {series: 'slda_deliveries_total{receiver="busy",result="delivered"}', values: 0+9x20}
    alert_rule_test:
      - eval_time: 12m
        alertname: SldaDeliveryStuck
        exp_alerts:
          - exp_labels: {receiver: stuck, severity: critical}
            exp_annotations: {summary: Alerts are not reaching stuck}

  - name: a full disk, and a daemon that has gone
    interval: 1m
    input_series:
      - {series: slda_unsaved_events, values: 0 0 3x5}
      - {series: 'up{job="slda-monitor"}', values: 1 1 0x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: SldaDiskFull}
      - eval_time: 3m
        alertname: SldaDiskFull
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: slda-monitor has no disk space for alerts or their clips}
      - eval_time: 5m
        alertname: SldaDaemonDown
        exp_alerts:
          - exp_labels: {job: slda-monitor, severity: critical}
            exp_annotations: {summary: slda-monitor is not responding}

  - name: a refused reader, and one that only reconnects
    interval: 1m
    input_series:
      - {series: 'slda_messages_dropped_total{reason="unknown_key"}', values: 0+6x5}
      - {series: 'slda_messages_dropped_total{reason="disconnected"}', values: 0+6x5}
    alert_rule_test:
      - eval_time: 3m
        alertname: SldaMessagesDropped
        exp_alerts:
          - exp_labels: {reason: unknown_key, severity: warning}
            exp_annotations: {summary: "Messages from readers are dropped: unknown_key"}
