# Runs `tender run` in a Kubernetes cluster. Set the image and the public URL in
# an overlay, and supply the Secret tender-kubeconfig: see docs/running.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tender
resources:
  - namespace.yaml
  - deployment.yaml
  - services.yaml
  - disruption-budget.yaml
