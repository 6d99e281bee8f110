# Bids for free on small machines, for the requesters that the account vouches for.
apiVersion: socialweb.computer/v1alpha1
kind: Bidder
metadata:
  name: main
spec:
  account:
    identifier: alice.example.com
    passwordSecretRef:
      name: market
  scope:
    mode: Vouched
  rules:
    - name: size
      expression: cpus <= 8 && memory <= 16 * GiB
      message: at most 8 CPUs and 16 GiB
  capacity:
    contracts: 10
    cpus: 32
    memory: 64Gi
  maxContractDuration: 24h
