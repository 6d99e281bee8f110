# One Application for each language, from one chart, in a project that allows nothing else.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: greeters
  namespace: default
spec:
  sourceRepos:
    - http://git.tender.localhost/argo.git
  destinations:
    - server: https://kubernetes.default.svc
      namespace: default
  namespaceResourceWhitelist:
    - group: ""
      kind: ConfigMap
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: greeters
  namespace: default
spec:
  generators:
    - list:
        elements:
          - language: en
            greeting: Hello
          - language: fr
            greeting: Bonjour
  template:
    metadata:
      name: greeter-{{language}}
    spec:
      project: greeters
      source:
        repoURL: http://git.tender.localhost/argo.git
        path: greeter
        helm:
          parameters:
            - name: greeting
              value: "{{greeting}}"
      destination:
        server: https://kubernetes.default.svc
        namespace: default
      syncPolicy:
        automated: {}
