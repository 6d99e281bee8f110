apiVersion: v1
kind: Namespace
metadata:
  name: tender
  labels:
    pod-security.kubernetes.io/enforce: restricted
