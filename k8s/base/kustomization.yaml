apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: floorcast
resources:
  - namespace.yaml
  - volume.yaml
  - gateway.yaml
  - scaling.yaml
  - network.yaml
  - schedules.yaml
  - ../monitoring
configMapGenerator:
  - name: floorcast-settings
    files: [floorcast.toml]
    # Gateways pick up a changed file by themselves, so a change need not replace them.
    options: {disableNameSuffixHash: true}
