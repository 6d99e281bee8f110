# For `promtool test rules`. Each alert has a case that fires, and a near miss that must not.
rule_files:
  - alerts.yaml
evaluation_interval: 1m
tests:
  - name: TenderDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="tender", instance="a"}', values: 0x40}
      - {series: 'up{job="tender", instance="b"}', values: 0x40}
    alert_rule_test:
      - alertname: TenderDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of Tender can be scraped.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderdown
  - name: TenderDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="tender", instance="a"}', values: 0x40}
      - {series: 'up{job="tender", instance="b"}', values: 1x40}
    alert_rule_test:
      - {alertname: TenderDown, eval_time: 30m, exp_alerts: []}
  - name: TenderReplicaDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="tender", instance="a"}', values: 0x40}
      - {series: 'up{job="tender", instance="b"}', values: 1x40}
    alert_rule_test:
      - alertname: TenderReplicaDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: tender, instance: a}
            exp_annotations:
              summary: Replica a cannot be scraped.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderreplicadown
  - name: TenderReplicaDown stays quiet
    interval: 1m
    input_series:
      - {series: 'up{job="tender", instance="a"}', values: 1x25 0x15}
    alert_rule_test:
      - {alertname: TenderReplicaDown, eval_time: 30m, exp_alerts: []}
  - name: TenderShardUnled fires
    interval: 1m
    input_series:
      - {series: 'tender_shard_led{job="tender", instance="a", export="e", shard="s"}', values: 0x40}
      - {series: 'tender_shard_led{job="tender", instance="b", export="e", shard="s"}', values: 0x40}
    alert_rule_test:
      - alertname: TenderShardUnled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, export: e, shard: s}
            exp_annotations:
              summary: No replica reconciles e on shard s.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendershardunled
  - name: TenderShardUnled stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_shard_led{job="tender", instance="a", export="e", shard="s"}', values: 1x28 0x12}
      - {series: 'tender_shard_led{job="tender", instance="b", export="e", shard="s"}', values: 0x30 1x10}
    alert_rule_test:
      - {alertname: TenderShardUnled, eval_time: 30m, exp_alerts: []}
  - name: TenderShardLedTwice fires
    interval: 1m
    input_series:
      - {series: 'tender_shard_led{job="tender", instance="a", export="e", shard="s"}', values: 1x40}
      - {series: 'tender_shard_led{job="tender", instance="b", export="e", shard="s"}', values: 1x40}
    alert_rule_test:
      - alertname: TenderShardLedTwice
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, export: e, shard: s}
            exp_annotations:
              summary: Several replicas reconcile e on shard s.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendershardledtwice
  - name: TenderShardLedTwice stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_shard_led{job="tender", instance="a", export="e", shard="s"}', values: 1x40}
      - {series: 'tender_shard_led{job="tender", instance="b", export="e", shard="t"}', values: 1x40}
    alert_rule_test:
      - {alertname: TenderShardLedTwice, eval_time: 30m, exp_alerts: []}
  - name: TenderLeaseLost fires
    interval: 1m
    input_series:
      - {series: 'tender_lease_held{job="tender", instance="a"}', values: 0x40}
    alert_rule_test:
      - alertname: TenderLeaseLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: tender, instance: a}
            exp_annotations:
              summary: Replica a cannot keep its Lease.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderleaselost
  - name: TenderLeaseLost stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_lease_held{job="tender", instance="a"}', values: 1x27 0x13}
    alert_rule_test:
      - {alertname: TenderLeaseLost, eval_time: 30m, exp_alerts: []}
  - name: TenderShardsFlapping fires
    interval: 1m
    input_series:
      - {series: 'tender_shard_acquisitions_total{job="tender", export="e"}', values: 0+1x40}
      - {series: 'tender_shard_led{job="tender", export="e", shard="s"}', values: 1x40}
    alert_rule_test:
      - alertname: TenderShardsFlapping
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, export: e}
            exp_annotations:
              summary: The shards of e keep changing hands.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendershardsflapping
  - name: TenderShardsFlapping stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_shard_acquisitions_total{job="tender", export="e"}', values: 0x9 16x30}
      - {series: 'tender_shard_led{job="tender", export="e", shard="s"}', values: 1x40}
      - {series: 'tender_shard_led{job="tender", export="e", shard="t"}', values: 1x40}
    alert_rule_test:
      - {alertname: TenderShardsFlapping, eval_time: 30m, exp_alerts: []}
  - name: TenderWatchDown fires
    interval: 1m
    input_series:
      - {series: 'tender_watch_up{job="tender", instance="a", export="e", shard="s", resource="bids"}', values: 0x40}
      - {series: 'tender_watch_up{job="tender", instance="a", export="e", shard="s", resource="bidders"}', values: 1x40}
    alert_rule_test:
      - alertname: TenderWatchDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, export: e, shard: s}
            exp_annotations:
              summary: Replica a cannot watch e on shard s.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderwatchdown
  - name: TenderWatchDown stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_watch_up{job="tender", instance="a", export="e", shard="s", resource="bids"}', values: 1x27 0x13}
    alert_rule_test:
      - {alertname: TenderWatchDown, eval_time: 30m, exp_alerts: []}
  - name: TenderKCPErrors fires
    interval: 1m
    input_series:
      - {series: 'tender_kcp_requests_total{job="tender", export="e", code="none"}', values: 0+10x40}
      - {series: 'tender_kcp_requests_total{job="tender", export="e", code="200"}', values: 0+90x40}
    alert_rule_test:
      - alertname: TenderKCPErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, export: e}
            exp_annotations:
              summary: More than 5% of the requests to kcp for e fail.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderkcperrors
  - name: TenderKCPErrors stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_kcp_requests_total{job="tender", export="e", code="409"}', values: 0+50x40}
      - {series: 'tender_kcp_requests_total{job="tender", export="e", code="500"}', values: 0+1x40}
      - {series: 'tender_kcp_requests_total{job="tender", export="e", code="200"}', values: 0+90x40}
    alert_rule_test:
      - {alertname: TenderKCPErrors, eval_time: 30m, exp_alerts: []}
  - name: TenderReconcileErrors fires
    interval: 1m
    input_series:
      - {series: 'controller_runtime_reconcile_errors_total{job="tender", controller="bid"}', values: 0+30x40}
      - {series: 'controller_runtime_reconcile_total{job="tender", controller="bid"}', values: 0+60x40}
    alert_rule_test:
      - alertname: TenderReconcileErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, controller: bid}
            exp_annotations:
              summary: More than 20% of the reconciles of bid fail.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderreconcileerrors
  - name: TenderReconcileErrors stays quiet
    interval: 1m
    input_series:
      - {series: 'controller_runtime_reconcile_errors_total{job="tender", controller="bid"}', values: 0+1x40}
      - {series: 'controller_runtime_reconcile_total{job="tender", controller="bid"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: TenderReconcileErrors, eval_time: 30m, exp_alerts: []}
  - name: TenderQueueSlow fires
    interval: 1m
    input_series:
      - {series: 'tender_queue_wait_seconds_bucket{job="tender", controller="bid", le="4.096"}', values: 0x40}
      - {series: 'tender_queue_wait_seconds_bucket{job="tender", controller="bid", le="16.384"}', values: 0+60x40}
      - {series: 'tender_queue_wait_seconds_bucket{job="tender", controller="bid", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - alertname: TenderQueueSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, controller: bid}
            exp_annotations:
              summary: Half the work of bid waits more than 5 s for a worker.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderqueueslow
  - name: TenderQueueSlow stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_queue_wait_seconds_bucket{job="tender", controller="bid", le="4.096"}', values: 0+60x40}
      - {series: 'tender_queue_wait_seconds_bucket{job="tender", controller="bid", le="16.384"}', values: 0+60x40}
      - {series: 'tender_queue_wait_seconds_bucket{job="tender", controller="bid", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: TenderQueueSlow, eval_time: 30m, exp_alerts: []}
  - name: TenderAcceptsFailing fires
    interval: 1m
    input_series:
      - {series: 'tender_market_calls_total{job="tender", method="submitAccept", code="503"}', values: 0+1x40}
      - {series: 'tender_market_calls_total{job="tender", method="submitAccept", code="200"}', values: 0+5x40}
    alert_rule_test:
      - alertname: TenderAcceptsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: More than 5% of accepts are answered with a fault.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderacceptsfailing
  - name: TenderAcceptsFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_market_calls_total{job="tender", method="submitAccept", code="409"}', values: 0+5x40}
      - {series: 'tender_market_calls_total{job="tender", method="submitRfp", code="503"}', values: 0+5x40}
    alert_rule_test:
      - {alertname: TenderAcceptsFailing, eval_time: 30m, exp_alerts: []}
  - name: TenderBidsSlow fires
    interval: 1m
    input_series:
      - {series: 'tender_rfp_to_submit_seconds_bucket{job="tender", le="5"}', values: 0x40}
      - {series: 'tender_rfp_to_submit_seconds_bucket{job="tender", le="10"}', values: 0+60x40}
      - {series: 'tender_rfp_to_submit_seconds_bucket{job="tender", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - alertname: TenderBidsSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: One bid in ten takes more than 5 s to reach its requester.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderbidsslow
  - name: TenderBidsSlow stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_rfp_to_submit_seconds_bucket{job="tender", le="5"}', values: 0+60x40}
      - {series: 'tender_rfp_to_submit_seconds_bucket{job="tender", le="10"}', values: 0+60x40}
      - {series: 'tender_rfp_to_submit_seconds_bucket{job="tender", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: TenderBidsSlow, eval_time: 30m, exp_alerts: []}
  - name: TenderDeadlinesLate fires
    interval: 1m
    input_series:
      - {series: 'tender_bid_lateness_seconds_bucket{job="tender", deadline="ttl", le="5"}', values: 0x40}
      - {series: 'tender_bid_lateness_seconds_bucket{job="tender", deadline="ttl", le="10"}', values: 0+60x40}
      - {series: 'tender_bid_lateness_seconds_bucket{job="tender", deadline="ttl", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - alertname: TenderDeadlinesLate
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, deadline: ttl}
            exp_annotations:
              summary: The ttl of Bids takes effect more than 5 s late.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderdeadlineslate
  - name: TenderDeadlinesLate stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_bid_lateness_seconds_bucket{job="tender", deadline="ttl", le="5"}', values: 0+60x40}
      - {series: 'tender_bid_lateness_seconds_bucket{job="tender", deadline="ttl", le="10"}', values: 0+60x40}
      - {series: 'tender_bid_lateness_seconds_bucket{job="tender", deadline="ttl", le="+Inf"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: TenderDeadlinesLate, eval_time: 30m, exp_alerts: []}
  - name: TenderCleanupsAbandoned fires
    interval: 1m
    input_series:
      - {series: 'tender_bid_cleanups_abandoned_total{job="tender"}', values: 0+1x40}
    alert_rule_test:
      - alertname: TenderCleanupsAbandoned
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: Deleted Bids are leaving their records on the market.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tendercleanupsabandoned
  - name: TenderCleanupsAbandoned stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_bid_cleanups_abandoned_total{job="tender"}', values: 0x9 2x30}
    alert_rule_test:
      - {alertname: TenderCleanupsAbandoned, eval_time: 30m, exp_alerts: []}
  - name: TenderFirehoseDown fires
    interval: 1m
    input_series:
      - {series: 'tender_firehose_connected{job="tender", instance="a"}', values: 0x40}
    alert_rule_test:
      - alertname: TenderFirehoseDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica is connected to the firehose.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderfirehosedown
  - name: TenderFirehoseDown stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_firehose_connected{job="tender", instance="a"}', values: 0x40}
      - {series: 'tender_firehose_connected{job="tender", instance="b"}', values: 1x40}
    alert_rule_test:
      - {alertname: TenderFirehoseDown, eval_time: 30m, exp_alerts: []}
  - name: TenderFirehoseDropping fires
    interval: 1m
    input_series:
      - {series: 'tender_firehose_rfps_dropped_total{job="tender"}', values: 0+5x40}
    alert_rule_test:
      - alertname: TenderFirehoseDropping
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: RFPs from the firehose are being dropped.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderfirehosedropping
  - name: TenderFirehoseDropping stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_firehose_rfps_dropped_total{job="tender"}', values: 0x27 500x12}
    alert_rule_test:
      - {alertname: TenderFirehoseDropping, eval_time: 30m, exp_alerts: []}
  - name: TenderEgressRefusals fires
    interval: 1m
    input_series:
      - {series: 'tender_egress_refusals_total{job="tender", reason="address"}', values: 0+120x40}
    alert_rule_test:
      - alertname: TenderEgressRefusals
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, reason: address}
            exp_annotations:
              summary: The egress guard stops more than one request a second for its address.
              runbook_url: https://github.com/kcp-tender/tender/blob/main/docs/monitoring.md#tenderegressrefusals
  - name: TenderEgressRefusals stays quiet
    interval: 1m
    input_series:
      - {series: 'tender_egress_refusals_total{job="tender", reason="address"}', values: 0+6x40}
    alert_rule_test:
      - {alertname: TenderEgressRefusals, eval_time: 30m, exp_alerts: []}
