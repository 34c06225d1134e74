# Prometheus alert rules for a Rowcast server that is scraped as the job "rowcast". Fit the thresholds to your load.
groups:
  - name: rowcast
    rules:
      - alert: RowcastDown
        expr: up{job="rowcast"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Rowcast at {{ $labels.instance }} does not answer, and its sources keep their changes for it.

      - alert: RowcastSourceNotCapturing
        expr: rowcast_source_state{state="CAPTURING"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The source {{ $labels.source }} is not being captured. The manager has the cause and the fix.

      - alert: RowcastSourceHoldsDisk
        expr: rowcast_source_held_bytes > 10 * 2^30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The database of {{ $labels.source }} keeps {{ $value | humanize1024 }}B for Rowcast.

      - alert: RowcastStreamFailed
        expr: rowcast_stream_failed == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The stream {{ $labels.stream }} has an error.

      - alert: RowcastStreamLate
        expr: rowcast_stream_lag_seconds > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The stream {{ $labels.stream }} is {{ $value | humanizeDuration }} behind its source.

      - alert: RowcastSinkNotDelivering
        expr: sum without (state) (rowcast_sink_state{state=~"DELIVERING|STOPPED"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The sink {{ $labels.sink }} cannot deliver.

      - alert: RowcastSinkParked
        expr: rowcast_sink_parked_changes > 0
        labels: { severity: warning }
        annotations:
          summary: The destination of {{ $labels.sink }} has refused {{ $value }} changes.

      - alert: RowcastSiteFailing
        expr: rowcast_site_up == 0 or rowcast_site_failing_tasks > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The site {{ $labels.site }} is down, or cannot sync or clean up.

      - alert: RowcastSiteSilent
        expr: rowcast_tree_pending_changes > 0 and time() - rowcast_tree_last_contact_timestamp_seconds > 3600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Site {{ $labels.site_id }} has {{ $value }} changes pending, and has not met its parent for an hour.

      - alert: RowcastSiteNeedsDecision
        expr: rowcast_tree_parked_changes + rowcast_tree_open_conflicts > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Site {{ $labels.site_id }} has {{ $value }} parked changes or open conflicts.
