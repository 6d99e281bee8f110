# A chart with values for each cluster, which reaches the canaries first, one at a time.
defaultNamespace: shop
dependsOn:
  - selector:
      matchLabels:
        role: settings
helm:
  values:
    greeting: Hello from ${ .ClusterName }
    region: global.fleet.clusterLabels.region
rolloutStrategy:
  maxUnavailable: 50%
  partitions:
    - name: canaries
      maxUnavailable: 1
      clusterSelector:
        matchLabels:
          env: canary
targetCustomizations:
  - name: prod
    clusterSelector:
      matchLabels:
        env: prod
    helm:
      values:
        workers: 8
