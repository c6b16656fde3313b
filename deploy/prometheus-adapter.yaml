# Values for the prometheus-adapter Helm chart, which give the workers' autoscaler its metrics.
# Every API replica reports the same figures, hence `max`. More workers would not help a queue that none can serve.
rules:
  external:
    - seriesQuery: '{__name__=~"moot_queue_depth|moot_turns_running"}'
      resources: { namespaced: false }
      metricsQuery: sum(max by (queue) (<<.Series>>) * max by (queue) (moot_queue_served))
