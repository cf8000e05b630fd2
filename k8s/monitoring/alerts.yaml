groups:
  - name: floorcast
    rules:
      - alert: FloorcastNoGateway
        expr: absent(floorcast_workers > 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No gateway is serving, or Prometheus cannot reach any."
      - alert: FloorcastCallsFailing
        expr: sum(rate(floorcast_calls_total{code!="OK"}[5m])) / sum(rate(floorcast_calls_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of calls fail. The dashboard shows their codes."
      - alert: FloorcastOutcomesNotStored
        expr: sum(rate(floorcast_calls_total{method="ReportOutcomes",code="UNAVAILABLE"}[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Outcomes cannot be written. Check the volume's space and owner."
      - alert: FloorcastSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(floorcast_call_seconds_bucket{method="GetFloors"}[5m]))) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "More than one call in a hundred takes over 10 ms in the gateway."
      - alert: FloorcastNoModel
        expr: sum by (auction) (rate(floorcast_floors_total{reason="no_model"}[5m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.auction }}-price impressions get fallback floors, for want of a model."
      - alert: FloorcastModelOld
        expr: max by (auction) (floorcast_model_age_seconds) > 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.auction }}-price model is over three days old. Read the retraining job's log."
      - alert: FloorcastModelSkipped
        expr: max by (auction) (floorcast_models_skipped) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.auction }}-price version cannot be loaded."
      - alert: FloorcastBraked
        expr: max by (auction) (floorcast_paused) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The brake has paused the {{ $labels.auction }}-price model, which was losing to control. End the pause with floorcast rollback, or floorcast resume."
      - alert: FloorcastSiteBraked
        expr: max by (auction) (floorcast_paused_sites) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The brake has paused the {{ $labels.auction }}-price model for some sites, which it names in its output. End the pause with floorcast rollback, or floorcast resume."
      - alert: FloorcastBrakeBlind
        expr: max by (auction) (floorcast_brake_blind) > 0
        labels: {severity: warning}
        annotations:
          summary: "The latest {{ $labels.auction }}-price reports are partial, so the brake could miss a loss. Its job's log says what is missing."
      - alert: FloorcastBrakeNotRunning
        expr: max(floorcast_brake_age_seconds) > 3 * 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The brake has not finished a run for three hours, so a losing model would go on. Read its job's log."
      - alert: FloorcastImplausibleOutcomes
        expr: sum by (auction) (rate(floorcast_outcomes_ignored_total{reason="implausible"}[15m])) > 0.05 * sum by (auction) (rate(floorcast_outcomes_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Reported {{ $labels.auction }}-price sales seem to be net, or in the wrong unit."
      - alert: FloorcastOutcomesWithoutCentre
        expr: sum by (auction) (rate(floorcast_outcomes_without_centre_total[15m])) > 0.05 * sum by (auction) (rate(floorcast_floors_total{reason="explore"}[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Training cannot use explored {{ $labels.auction }}-price outcomes. Generate the caller's client from the current floors.proto, and copy explore_centre from each Floor to its Outcome, and from each BidderFloor to its Bid."
      - alert: FloorcastSettingsRefused
        expr: max(floorcast_settings_refused) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The settings are invalid. Running gateways keep the old ones, and new ones cannot start."
      - alert: FloorcastPricesDrifted
        expr: max by (auction) (exp(abs(ln(floorcast_drift_factor)))) > 1.3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.auction }}-price bids are far from the level that the model learned."
      - alert: FloorcastOneSidedOutcomes
        expr: max by (auction) (floorcast_adaptation_paused) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Reports of {{ $labels.auction }}-price auctions lack wins, or losses. floorcast_outcomes_waiting says which."
      - alert: FloorcastWorkersRestarting
        expr: sum(increase(floorcast_worker_restarts_total[15m])) > 2
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Gateway workers keep dying."
      - alert: FloorcastTfServingFailing
        expr: sum(rate(floorcast_tf_serving_fallbacks_total[5m])) > 0.05 * (sum(rate(floorcast_tf_serving_calls_total[5m])) or vector(0))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The embedded engine is answering in TF Serving's place."
