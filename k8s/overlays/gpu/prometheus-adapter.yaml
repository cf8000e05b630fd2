# Values for prometheus-adapter's Helm chart. They give the autoscaler each pod's impressions a second.
rules:
  custom:
    - seriesQuery: floorcast_floors_total{namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {as: floorcast_floors_per_second}
      metricsQuery: sum by (<<.GroupBy>>) (rate(<<.Series>>{<<.LabelMatchers>>}[2m]))
