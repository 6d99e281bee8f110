apiVersion: apis.kcp.io/v1alpha1
kind: APIExport
metadata:
  name: eraser.sh
spec:
  latestResourceSchemas:
    - v1-1.imagehosts.eraser.sh
    - v1-1.imagelists.eraser.sh
