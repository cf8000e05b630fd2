# Mutual TLS, from a Secret named floorcast-tls that holds tls.crt, tls.key and ca.crt.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: floorcast
resources: [../../base]
configMapGenerator:
  - name: floorcast-settings
    behavior: replace
    files: [floorcast.toml]
    options: {disableNameSuffixHash: true}
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: floorcast}
      spec:
        template:
          spec:
            containers:
              - name: gateway
                volumeMounts: [{name: tls, mountPath: /etc/floorcast-tls, readOnly: true}]
            volumes: [{name: tls, secret: {secretName: floorcast-tls}}]
