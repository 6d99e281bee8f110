# A public image and two ways to choose its newest tag. The registry is that of `tender dev`.
apiVersion: image.toolkit.fluxcd.io/v1beta2
kind: ImageRepository
metadata:
  name: web
  namespace: default
spec:
  image: registry.tender.localhost/shop/web
  interval: 1m
---
# The highest 1.x release: 1.10.1.
apiVersion: image.toolkit.fluxcd.io/v1beta2
kind: ImagePolicy
metadata:
  name: web-stable
  namespace: default
spec:
  imageRepositoryRef:
    name: web
  policy:
    semver:
      range: 1.x
---
# The highest build number on the main branch: main-3c2b1a0-1042.
apiVersion: image.toolkit.fluxcd.io/v1beta2
kind: ImagePolicy
metadata:
  name: web-main
  namespace: default
spec:
  imageRepositoryRef:
    name: web
  filterTags:
    pattern: '^main-[0-9a-f]+-(?P<build>[0-9]+)$'
    extract: '$build'
  policy:
    numerical:
      order: asc
