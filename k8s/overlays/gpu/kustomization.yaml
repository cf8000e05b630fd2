# TF Serving on a GPU, beside each gateway.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: floorcast
resources: [../../base, ../../tf-serving]
patches:
  - path: sidecar.yaml
  - path: scaling.yaml
