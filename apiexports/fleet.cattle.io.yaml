apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: fleet.cattle.io
spec:
  latestResourceSchemas:
    - v1alpha1-2.bundledeployments.fleet.cattle.io
    - v1alpha1-2.bundles.fleet.cattle.io
    - v1alpha1-1.clustergroups.fleet.cattle.io
    - v1alpha1-1.clusters.fleet.cattle.io
    - v1alpha1-1.gitrepos.fleet.cattle.io
  permissionClaims:
  # To read the kubeconfigs and credentials that Clusters and GitRepos name, and downstreamResources.
  - resource: secrets
    all: true
  # To read downstreamResources.
  - resource: configmaps
    all: true
  # To record new commits, failures, and what a deletion left behind.
  - resource: events
    all: true
