# Clusters to try `tender fleet plan` on. Real ones come from `tender fleet register`.
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: canary-1
  labels: {env: canary}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: canary-2
  labels: {env: canary}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: eu-1
  labels: {env: prod, region: eu}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: Cluster
metadata:
  name: us-1
  labels: {env: prod, region: us}
