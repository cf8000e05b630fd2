apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: floorcast-closed
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: floorcast}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: floorcast-callers
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: floorcast
      app.kubernetes.io/component: gateway
  policyTypes: [Ingress]
  ingress:
    # A caller can report outcomes, and so move floors.
    - from:
        - namespaceSelector:
            matchLabels: {floorcast-caller: "true"}
      ports: [{port: grpc}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: metrics}]
