# `tender dev` serves the folder repo/ at this address, which has a meaning only there.
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata:
  name: shop
  namespace: default
spec:
  repo: https://git.tender.localhost/fleet.git
  targets:
    - clusterSelector: {}
