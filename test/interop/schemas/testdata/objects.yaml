apiVersion: socialweb.computer/v1alpha1
kind: Bid
metadata: {name: small-vm}
spec:
  rfp: {uri: "at://did:web:requester.example/com.example.rfp/1", cid: bafyexample}
  requester: did:web:requester.example
  offer: {kind: free, cost: 0}
  provider: main
  policy: {verdict: allow}
  expiresAt: "2030-01-01T00:00:00Z"
status:
  phase: Published
  conditions: [{type: Published, anything: [1]}]
---
apiVersion: image.toolkit.fluxcd.io/v1beta2
kind: ImageRepository
metadata: {name: shop}
spec:
  image: registry.example/shop
  interval: 5m
  secretRef: {name: registry}
  exclusionList: ["-dev$"]
status:
  lastScanResult: {tagCount: 2, latestTags: [1.1.0, 1.0.0]}
---
apiVersion: image.toolkit.fluxcd.io/v1beta1
kind: ImagePolicy
metadata: {name: shop}
spec:
  imageRepositoryRef: {name: shop}
  filterTags: {pattern: "^v(?P<version>.*)$", extract: $version}
  policy: {semver: {range: 1.x}}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: web}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "https://cluster.example", namespace: "web-*"}]
  clusterResourceWhitelist: [{group: "", kind: Namespace}]
  roles: [{name: ci, policies: ["p, proj:web:ci, applications, sync, web/*, allow"]}]
  syncWindows: [{kind: deny, schedule: "0 22 * * *", duration: 8h, manualSync: true}]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec:
  project: web
  source:
    repoURL: https://git.example/shop.git
    path: deploy
    targetRevision: main
    kustomize: {replicas: [{name: shop, count: 2}, {name: cart, count: "3"}]}
    plugin: {parameters: [{name: regions, array: [north, south]}]}
  destination: {server: "https://cluster.example", namespace: web-shop}
  syncPolicy: {automated: {prune: true}, retry: {limit: 3, backoff: {duration: 5s, factor: 2}}}
operation:
  sync: {revision: main}
status:
  health: {status: Healthy}
  sync: {status: Synced}
  reconciledAt: "2030-01-01T00:00:00Z"
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: shops}
spec:
  generators:
  - matrix:
      generators:
      - list: {elements: [{region: north, sizes: {web: 2}}]}
      - clusters: {selector: {matchLabels: {tier: edge}}}
      - merge: {mergeKeys: [region], generators: [{list: {elements: [{region: south}]}}]}
  template:
    metadata: {name: "shop-{{region}}", labels: {team: web}}
    spec:
      project: web
      source: {repoURL: "https://git.example/shop.git", helm: {parameters: [{name: region, value: "{{region}}"}]}}
      destination: {server: "{{server}}"}
---
apiVersion: fleet.cattle.io/v1alpha1
kind: FleetYAML
metadata: {name: shop}
spec:
  defaultNamespace: shop
  helm:
    chart: ./chart
    values: {replicas: 2, ingress: {hosts: [shop.example], class: null}}
  rolloutStrategy: {maxUnavailable: 25%, autoPartitionSize: 3}
  targetCustomizations:
  - name: edge
    clusterSelector: {matchExpressions: [{key: tier, operator: In, values: [edge]}]}
    helm: {values: {replicas: 1}}
  dependsOn: [{name: database}]
---
apiVersion: eraser.sh/v1
kind: ImageList
metadata: {name: imagelist}
spec:
  images: ["registry.example/shop:1.0.0", "*"]
status: {failed: 0, skipped: 1, success: 3, timestamp: "2030-01-01T00:00:00Z"}
