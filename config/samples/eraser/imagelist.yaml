# Removes every unused image from every host. Take dryRun away to do it for real.
apiVersion: eraser.sh/v1
kind: ImageList
metadata:
  name: imagelist
spec:
  images: ["*"]
  dryRun: true
