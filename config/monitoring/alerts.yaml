# Prometheus rules for a job named "tender". Each alert has a runbook in docs/monitoring.md.
groups:
  - name: tender
    rules:
      - alert: TenderDown
        expr: absent(up{job="tender"} == 1)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of Tender can be scraped.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderdown
      - alert: TenderReplicaDown
        expr: up{job="tender"} == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Replica {{ $labels.instance }} cannot be scraped.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderreplicadown
      - alert: TenderShardUnled
        expr: sum by (export, shard) (tender_shard_led{job="tender"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica reconciles {{ $labels.export }} on shard {{ $labels.shard }}.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendershardunled
      - alert: TenderShardLedTwice
        expr: sum by (export, shard) (tender_shard_led{job="tender"}) > 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Several replicas reconcile {{ $labels.export }} on shard {{ $labels.shard }}.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendershardledtwice
      - alert: TenderLeaseLost
        expr: tender_lease_held{job="tender"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Replica {{ $labels.instance }} cannot keep its Lease.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderleaselost
      - alert: TenderShardsFlapping
        expr: |-
          sum by (export) (increase(tender_shard_acquisitions_total{job="tender"}[30m]))
            / count by (export) (count by (export, shard) (tender_shard_led{job="tender"})) > 10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The shards of {{ $labels.export }} keep changing hands.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendershardsflapping
      - alert: TenderWatchDown
        expr: min by (instance, export, shard) (tender_watch_up{job="tender"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Replica {{ $labels.instance }} cannot watch {{ $labels.export }} on shard {{ $labels.shard }}.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderwatchdown
      - alert: TenderKCPErrors
        expr: |-
          sum by (export) (rate(tender_kcp_requests_total{job="tender", code=~"none|401|429|5.."}[5m]))
            / sum by (export) (rate(tender_kcp_requests_total{job="tender"}[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: More than 5% of the requests to kcp for {{ $labels.export }} fail.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderkcperrors
      - alert: TenderReconcileErrors
        expr: |-
          sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="tender"}[5m])) > 0.1
            and sum by (controller) (rate(controller_runtime_reconcile_errors_total{job="tender"}[5m]))
            / sum by (controller) (rate(controller_runtime_reconcile_total{job="tender"}[5m])) > 0.2
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than 20% of the reconciles of {{ $labels.controller }} fail.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderreconcileerrors
      - alert: TenderQueueSlow
        expr: histogram_quantile(0.5, sum by (controller, le) (rate(tender_queue_wait_seconds_bucket{job="tender"}[5m]))) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Half the work of {{ $labels.controller }} waits more than 5 s for a worker.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderqueueslow
      - alert: TenderAcceptsFailing
        expr: |-
          sum(rate(tender_market_calls_total{job="tender", method="submitAccept", code=~"5.."}[5m]))
            / sum(rate(tender_market_calls_total{job="tender", method="submitAccept"}[5m])) > 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: More than 5% of accepts are answered with a fault.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderacceptsfailing
      - alert: TenderBidsSlow
        expr: histogram_quantile(0.9, sum by (le) (rate(tender_rfp_to_submit_seconds_bucket{job="tender"}[5m]))) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One bid in ten takes more than 5 s to reach its requester.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderbidsslow
      - alert: TenderDeadlinesLate
        expr: histogram_quantile(0.99, sum by (deadline, le) (rate(tender_bid_lateness_seconds_bucket{job="tender"}[5m]))) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.deadline }} of Bids takes effect more than 5 s late.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderdeadlineslate
      - alert: TenderCleanupsAbandoned
        expr: sum(increase(tender_bid_cleanups_abandoned_total{job="tender"}[1h])) > 10
        for: 5m
        labels:
          severity: info
        annotations:
          summary: Deleted Bids are leaving their records on the market.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendercleanupsabandoned
      - alert: TenderFirehoseDown
        expr: max(tender_firehose_connected{job="tender"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No replica is connected to the firehose.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderfirehosedown
      - alert: TenderFirehoseDropping
        expr: sum(rate(tender_firehose_rfps_dropped_total{job="tender"}[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: RFPs from the firehose are being dropped.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderfirehosedropping
      - alert: TenderEgressRefusals
        expr: sum by (reason) (rate(tender_egress_refusals_total{job="tender"}[5m])) > 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The egress guard stops more than one request a second for its {{ $labels.reason }}.
          runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderegressrefusals
