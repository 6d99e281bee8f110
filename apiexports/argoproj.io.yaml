apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: argoproj.io
spec:
  latestResourceSchemas:
    - v1alpha1-1.applications.argoproj.io
    - v1alpha1-1.applicationsets.argoproj.io
    - v1alpha1-1.appprojects.argoproj.io
  permissionClaims:
  # To read the credentials of repositories and clusters, and the token with which to deploy to this workspace.
  - resource: secrets
    all: true
  # To read the known SSH hosts, TLS certificates and GnuPG keys.
  - resource: configmaps
    all: true
  # To record syncs and failures.
  - resource: events
    all: true
