groups:
  - name: nctr
    rules:
      - alert: NctrDown
        expr: up{job="nctr"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The engine does not answer.
      - alert: NctrNoInput
        expr: sum by (instance) (rate(nctr_observations_total[5m])) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No sensor is sending.
      - alert: NctrShedding
        expr: sum by (instance) (rate(nctr_observations_total{outcome="shed"}[2m])) + sum by (instance) (rate(nctr_lane_jobs_total{outcome="shed"}[2m])) > 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: The engine is overloaded. Send larger messages, or add shards.
      - alert: NctrRejecting
        expr: sum by (instance) (rate(nctr_observations_total{outcome="rejected"}[5m])) + sum by (instance) (rate(nctr_messages_rejected_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Input is being rejected. The log names the source and the cause.
      - alert: NctrBadTimes
        expr: rate(nctr_rows_dropped_total{reason=~"late|duplicate"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A source keeps sending rows that are too late, or that it has sent before.
      - alert: NctrRecognizerFailing
        expr: sum by (instance, model) (rate(nctr_recognizer_faults_total[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A recognizer fails on some of its rows. The log has the traceback.
      - alert: NctrLosingMessages
        expr: rate(nctr_messages_lost_total[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A source's messages are lost on their way.
      - alert: NctrSlow
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(nctr_latency_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of rows take over 250 ms.
      - alert: NctrUnfamiliarInput
        expr: rate(nctr_looks_unfamiliar_total[15m]) / rate(nctr_looks_total[15m]) > 0.5 and on (instance, model) rate(nctr_looks_total{model!~"(chaff|intent)@.*"}[15m]) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A model does not recognise most of what it is shown.
      - alert: NctrSourcesConflict
        expr: rate(nctr_conflict_total[10m]) / rate(nctr_results_total[10m]) > 0.7
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Sources contradict each other. Check the tracker's association.
      - alert: NctrDiskFailing
        expr: increase(nctr_disk_errors_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: A recording or a snapshot cannot be written.
      - alert: NctrNotRecording
        expr: increase(nctr_rows_not_recorded_total[10m]) > 0
        labels: { severity: critical }
        annotations:
          summary: Rows are left out of the recording, since its disk is nearly full, slow or failing. The log says which.
      - alert: NctrSubscriberStalled
        expr: increase(nctr_subscriber_stalls_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A subscriber is too slow, and has lost results.
      - alert: NctrReloadRefused
        expr: increase(nctr_reloads_total{outcome="refused"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: New bundles were refused, and the old ones still run.
      - alert: NctrTableFull
        expr: increase(nctr_tracks_dropped_total{cause="evicted"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Tracks are evicted. Raise tracks.max_tracks.
      - alert: NctrShardRestarting
        expr: increase(nctr_shard_restarts_total[15m]) > 1
        labels: { severity: warning }
        annotations:
          summary: Shards keep dying.
      - alert: NctrKeysRefused
        expr: increase(nctr_keys_refused_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A peer has shown a key that is not allowed.
