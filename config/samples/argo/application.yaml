# `tender dev` serves the folder repo/ at this address, which has a meaning only there.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: kiosk
  namespace: default
  finalizers:
    - resources-finalizer.argocd.argoproj.io
spec:
  project: default
  source:
    repoURL: http://git.tender.localhost/argo.git
    path: kiosk/live
  destination:
    server: https://kubernetes.default.svc
    namespace: kiosk
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true
