apiVersion: v1
kind: ServiceAccount
metadata:
  name: kiosk
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kiosk
data:
  currency: EUR
  payments: pretend
