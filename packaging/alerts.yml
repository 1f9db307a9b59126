# Alerts on the metrics of the admin server, scraped as the job "perdure". docs/operations.md has the
# scrape's settings, and a runbook with a row for each alert.
groups:
  - name: perdure
    rules:
      - alert: PerdureDown
        expr: up{job="perdure"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer"

      - alert: PerdureStoreFull
        expr: perdure_store_bytes >= perdure_store_limit_bytes and perdure_store_limit_bytes > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "The store of {{ $labels.instance }} is full, and refuses writes"

      - alert: PerdureStoreFilling
        expr: perdure_store_bytes >= 0.8 * perdure_store_limit_bytes and perdure_store_limit_bytes > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The store of {{ $labels.instance }} is over 80% full"

      - alert: PerdureSlowCommits
        expr: rate(perdure_commit_seconds_total[5m]) / rate(perdure_commits_total[5m]) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Commits on {{ $labels.instance }} take over 100 ms"

      - alert: PerdureOverloaded
        expr: rate(perdure_shed_messages_total[2m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} sheds requests"

      - alert: PerdureBacklog
        expr: perdure_memory_bytes > 0.2 * perdure_memory_limit_bytes
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A backlog takes over 20% of the memory budget of {{ $labels.instance }}"

      - alert: PerdureStalls
        expr: increase(perdure_stalls_total[10m]) > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Handlers block a thread of {{ $labels.instance }}"

      - alert: PerdureDeliveryHeld
        expr: perdure_held_deliveries > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Deliveries on {{ $labels.instance }} wait for a decision"

      - alert: PerdureDeliveryStuck
        expr: max by (job) (perdure_stuck_oldest_seconds{subject=~"delivery|timer"}) > 600
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A delivery or a timer has been stuck for over 10 minutes"

      - alert: PerdureActorFailing
        expr: max by (job) (perdure_stuck{subject="actor"}) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "An actor has failed, or keeps restarting"

      - alert: PerdureRunStuck
        expr: max by (job) (perdure_stuck_oldest_seconds{subject="run"}) > 600
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A run has been paused or retrying for over 10 minutes"

      - alert: PerdureProjectionStuck
        expr: max by (job) (perdure_stuck{subject="projection"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A projection is stopped, or keeps retrying"

      - alert: PerdureReaderBehind
        expr: max by (job) (perdure_oldest_unread_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A projection or a reader is over an hour behind"

      - alert: PerdureDeadLetters
        expr: max by (job) (perdure_stuck{subject="dead-letter"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A queue has dead letters"

      - alert: PerdurePeerStoreChanged
        expr: perdure_changed_peers > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "A peer of {{ $labels.instance }} has another store, and gets no deliveries"

      - alert: PerdureViewIncomplete
        expr: perdure_stuck_gaps > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot tell all that is stuck"
