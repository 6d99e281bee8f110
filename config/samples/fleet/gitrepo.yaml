# `tender dev` serves the folder repo/ at this address, which has a meaning only there.
# It deploys to the Clusters in its namespace: `tender fleet register -n default` makes them.
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata:
  name: shop
  namespace: default
spec:
  repo: http://git.tender.localhost/fleet.git
  targets:
    - clusterSelector: {}
