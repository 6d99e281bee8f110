# An app password of the account, never its main one.
apiVersion: v1
kind: Secret
metadata:
  name: market
  namespace: default
stringData:
  password: xxxx-xxxx-xxxx-xxxx
