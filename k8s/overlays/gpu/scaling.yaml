apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: floorcast
spec:
  minReplicas: 2
  maxReplicas: 10
  # The busier of the two decides. A gateway that waits for its GPU uses little CPU.
  metrics:
    # From prometheus-adapter.yaml. Set the target to 60% of what one pod manages on your GPU.
    - type: Pods
      pods:
        metric: {name: floorcast_floors_per_second}
        target: {type: AverageValue, averageValue: 100k}
    - type: ContainerResource
      containerResource:
        container: gateway
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
