apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tender
  labels:
    app.kubernetes.io/name: tender
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tender
