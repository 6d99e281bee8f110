apiVersion: pottery.example/v1beta1
kind: Kiln
metadata: {name: big}
spec: {celsius: 1200, shelves: [top, bottom]}
status: {firing: true}
---
apiVersion: pottery.example/v1
kind: Glaze
metadata: {name: celadon}
spec: {silica: 30.5, feldspar: 40}
---
apiVersion: pottery.example/v1
kind: Studio
metadata: {name: north, labels: {town: leeds}}
spec:
  door: 12b
  kilns: {matchExpressions: [{key: fuel, operator: In, values: [wood]}]}
  website:
    metadata: {labels: {app: shop}}
    spec:
      containers:
      - name: shop
        resources: {limits: {cpu: 0.5, memory: 1Gi}}
        livenessProbe: {httpGet: {port: 80}}
  notes: [1, {open: null}]
  unlisted: kept
status: {openedAt: "2030-01-02T03:04:05Z"}
---
apiVersion: pottery.example/v2
kind: Order
metadata: {name: mugs}
spec: {cash: 20, wrapping: null}
---
apiVersion: pottery.example/v1alpha1
kind: Recipe
metadata: {name: bowl}
spec:
  format: 2
  clay: {grams: 500, color: red}
  steps: [wedge, {repeat: [pull, {repeat: [breathe], times: 3}]}]
  extras: {x-by: hand, x-price: null}
  size: [12.5, cm, wide]
