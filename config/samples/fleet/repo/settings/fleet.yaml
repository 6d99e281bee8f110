# Plain manifests, with an overlay for the canaries.
defaultNamespace: shop
labels:
  role: settings
targetCustomizations:
  - name: canary
    clusterSelector:
      matchLabels:
        env: canary
    yaml:
      overlays: [canary]
