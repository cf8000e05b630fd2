apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: floorcast
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: floorcast}
  minReplicas: 3
  maxReplicas: 30
  metrics:
    # The rest is room for bursts and for the loss of one zone in three.
    - type: ContainerResource
      containerResource:
        container: gateway
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown:
      policies: [{type: Percent, value: 20, periodSeconds: 60}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: floorcast
spec:
  maxUnavailable: 10%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: floorcast
      app.kubernetes.io/component: gateway
