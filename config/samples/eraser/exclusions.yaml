# Images that no run removes.
apiVersion: v1
kind: Namespace
metadata:
  name: eraser-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: base-images
  namespace: eraser-system
  labels:
    eraser.sh/exclude.list: "true"
data:
  excluded.json: |
    {"excluded": ["debian:*", "registry.example/tools/*"]}
