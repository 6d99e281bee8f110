apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: image.toolkit.fluxcd.io
spec:
  latestResourceSchemas:
    - v1beta2-1.imagepolicies.image.toolkit.fluxcd.io
    - v1beta2-1.imagerepositories.image.toolkit.fluxcd.io
  permissionClaims:
  # To read the registry credentials and certificates that an ImageRepository names.
  - resource: secrets
    all: true
  # To find the imagePullSecrets of spec.serviceAccountName.
  - resource: serviceaccounts
    all: true
  # To compare a namespace's labels with spec.accessFrom.
  - resource: namespaces
    all: true
  # To record new results and failures.
  - resource: events
    all: true
