# Point an Ingress or a Gateway with TLS at this one.
apiVersion: v1
kind: Service
metadata:
  name: tender
  labels:
    app.kubernetes.io/name: tender
spec:
  selector:
    app.kubernetes.io/name: tender
  ports:
    - name: market
      port: 80
      targetPort: market
---
# Resolves to every pod, ready or not, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: tender-ops
  labels:
    app.kubernetes.io/name: tender
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tender
  ports:
    - name: ops
      port: 8081
      targetPort: ops
