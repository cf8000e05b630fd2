# The base, and one training run over several pods.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: floorcast
resources: [../../base, job.yaml]
