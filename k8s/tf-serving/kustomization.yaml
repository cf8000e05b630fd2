apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: floorcast-tf-serving
    files: [models.config, batching.config]
