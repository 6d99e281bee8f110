apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  currency: EUR
  logLevel: info
