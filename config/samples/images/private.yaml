# An image behind a password. The registry and the account are those of `tender dev`.
apiVersion: v1
kind: Secret
metadata:
  name: sandbox-registry
  namespace: default
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: |
    {"auths": {"registry.tender.localhost": {"username": "demo", "password": "demo-password"}}}
---
apiVersion: image.toolkit.fluxcd.io/v1beta2
kind: ImageRepository
metadata:
  name: billing
  namespace: default
spec:
  image: registry.tender.localhost/shop/billing
  interval: 5m
  secretRef:
    name: sandbox-registry
---
# The latest date: 2026-06-21.
apiVersion: image.toolkit.fluxcd.io/v1beta2
kind: ImagePolicy
metadata:
  name: billing
  namespace: default
spec:
  imageRepositoryRef:
    name: billing
  policy:
    alphabetical:
      order: asc
